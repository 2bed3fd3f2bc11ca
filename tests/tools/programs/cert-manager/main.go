// Runs cert-manager's own controllers for CA and ACME issuers. cert-manager's main program is in no published Go
// module, so this one takes its place, with the flags of its chart that the tests depend on.
package main

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/cert-manager/cert-manager/pkg/controller"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmechallenges"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmeorders"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/acme"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/ca"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	_ "github.com/cert-manager/cert-manager/pkg/controller/clusterissuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/acme"
	"github.com/cert-manager/cert-manager/pkg/issuer/acme/dns/util"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/ca"
	"github.com/spf13/pflag"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	var options controller.ContextOptions
	pflag.CommandLine.ParseErrorsAllowlist.UnknownFlags = true
	pflag.StringVar(&options.ClusterResourceNamespace, "cluster-resource-namespace", "", "")
	pflag.IntVar(&options.MaxConcurrentChallenges, "max-concurrent-challenges", 60, "")
	pflag.StringSliceVar(&options.DNS01Nameservers, "dns01-recursive-nameservers", util.RecursiveNameservers, "")
	recursiveOnly := pflag.Bool("dns01-recursive-nameservers-only", false, "")
	pflag.Parse()
	options.DNS01CheckAuthoritative = !*recursiveOnly
	options.DNS01CheckRetryPeriod = time.Second
	options.CertificateRequestMinimumBackoffDuration = time.Hour
	options.CertificateRequestMaximumBackoffDuration = 32 * time.Hour

	ctx := context.Background()
	factory := must(controller.NewContextFactory(ctx, options))
	for name, construct := range controller.Known() {
		running := must(construct(factory))
		go func() { log.Fatal(name, " stopped: ", running.Run(5, ctx)) }()
	}
	shared := must(factory.Build())
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())
	shared.HTTP01ResourceMetadataInformersFactory.Start(ctx.Done())

	// The chart's liveness probe.
	log.Fatal(http.ListenAndServe(":9403", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
}
