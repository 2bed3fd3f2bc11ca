// A stand-in for Cloudflare: the four API calls of a DNS-01 challenge, and a name server with their records.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"sync"

	"github.com/miekg/dns"
)

type record struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Content string `json:"content"`
}

// The zone's TXT records, by id.
var records sync.Map

func named(name string) []record {
	found := []record{}
	for _, value := range records.Range {
		if entry := value.(record); dns.CanonicalName(entry.Name) == dns.CanonicalName(name) {
			found = append(found, entry)
		}
	}
	return found
}

func resolve(writer dns.ResponseWriter, query *dns.Msg) {
	reply := new(dns.Msg).SetReply(query)
	for _, question := range query.Question {
		if question.Qtype != dns.TypeTXT {
			continue
		}
		for _, entry := range named(question.Name) {
			header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeTXT, Class: dns.ClassINET}
			reply.Answer = append(reply.Answer, &dns.TXT{Hdr: header, Txt: []string{entry.Content}})
		}
	}
	if err := writer.WriteMsg(reply); err != nil {
		log.Print(err)
	}
}

func main() {
	token := flag.String("token", "", "the only API token that is accepted")
	certificate := flag.String("certificate", "", "a PEM file for api.cloudflare.com")
	key := flag.String("key", "", "its key")
	flag.Parse()

	handle := func(pattern string, result func(*http.Request) any) {
		http.HandleFunc(pattern, func(writer http.ResponseWriter, request *http.Request) {
			reply := map[string]any{"success": request.Header.Get("Authorization") == "Bearer "+*token}
			if reply["success"] == true {
				reply["result"] = result(request)
			} else {
				writer.WriteHeader(http.StatusForbidden)
				reply["errors"] = []any{map[string]any{"code": 9109, "message": "Invalid access token"}}
			}
			if err := json.NewEncoder(writer).Encode(reply); err != nil {
				log.Print(err)
			}
		})
	}
	handle("GET /client/v4/zones", func(*http.Request) any { return []record{{ID: "zone"}} })
	handle("GET /client/v4/zones/zone/dns_records", func(request *http.Request) any {
		return named(request.FormValue("name"))
	})
	handle("POST /client/v4/zones/zone/dns_records", func(request *http.Request) any {
		var entry record
		if err := json.NewDecoder(request.Body).Decode(&entry); err != nil {
			log.Print(err)
		}
		entry.ID = entry.Content
		records.Store(entry.ID, entry)
		return entry
	})
	handle("DELETE /client/v4/zones/zone/dns_records/{id}", func(request *http.Request) any {
		records.Delete(request.PathValue("id"))
		return nil
	})

	for _, network := range []string{"udp", "tcp"} {
		go func() { log.Fatal(dns.ListenAndServe(":53", network, dns.HandlerFunc(resolve))) }()
	}
	log.Fatal(http.ListenAndServeTLS(":443", *certificate, *key, nil))
}
