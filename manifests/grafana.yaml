# Grafana with a volume, a database, single sign-on and an HTTPS name, in the Environment home/home.
apiVersion: v1
kind: Namespace
metadata: {name: grafana}
---
apiVersion: homelab.mortenolsen.pro/v1
kind: PostgresDatabase
metadata: {name: grafana, namespace: grafana}
spec: {cluster: home/home}
---
apiVersion: homelab.mortenolsen.pro/v1
kind: AuthentikClient
metadata: {name: grafana, namespace: grafana}
spec:
  server: home/home-authentik-server
  displayName: Grafana
  redirectUris:
    - {url: "https://grafana.home.example.com/login/generic_oauth"}
---
apiVersion: homelab.mortenolsen.pro/v1
kind: HttpService
metadata: {name: grafana, namespace: grafana}
spec:
  environment: home/home
  subdomain: grafana
  destination: {host: grafana}
---
apiVersion: homelab.mortenolsen.pro/v1
kind: GenerateSecret
metadata: {name: grafana, namespace: grafana}
spec:
  fields:
    - {name: GF_SECURITY_ADMIN_PASSWORD}
    - {name: GF_SECURITY_SECRET_KEY}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: grafana, namespace: grafana}
spec:
  storageClassName: home-retain
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: grafana, namespace: grafana}
spec:
  selector: {app: grafana}
  ports: [{name: http, port: 3000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: grafana, namespace: grafana}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: grafana}}
  template:
    metadata: {labels: {app: grafana}}
    spec:
      containers:
        - name: grafana
          image: grafana/grafana:12.1.0
          envFrom: [{secretRef: {name: grafana}}]
          env:
            - {name: GF_SERVER_ROOT_URL, value: "https://grafana.home.example.com"}
            # With the private CA, Grafana must be told to trust Authentik's certificate.
            - {name: SSL_CERT_DIR, value: "/etc/ssl/certs:/etc/homelab-ca"}
            - {name: GF_DATABASE_TYPE, value: postgres}
            - {name: GF_DATABASE_HOST, valueFrom: {secretKeyRef: {name: grafana-postgres-database, key: host}}}
            - {name: GF_DATABASE_NAME, valueFrom: {secretKeyRef: {name: grafana-postgres-database, key: database}}}
            - {name: GF_DATABASE_USER, valueFrom: {secretKeyRef: {name: grafana-postgres-database, key: user}}}
            - {name: GF_DATABASE_PASSWORD, valueFrom: {secretKeyRef: {name: grafana-postgres-database, key: password}}}
            - {name: GF_AUTH_GENERIC_OAUTH_ENABLED, value: "true"}
            - {name: GF_AUTH_GENERIC_OAUTH_NAME, value: Authentik}
            - {name: GF_AUTH_GENERIC_OAUTH_SCOPES, value: openid email profile}
            - {name: GF_AUTH_GENERIC_OAUTH_CLIENT_ID, valueFrom: {secretKeyRef: {name: authentik-client-grafana, key: clientId}}}
            - {name: GF_AUTH_GENERIC_OAUTH_CLIENT_SECRET, valueFrom: {secretKeyRef: {name: authentik-client-grafana, key: clientSecret}}}
            - {name: GF_AUTH_GENERIC_OAUTH_AUTH_URL, valueFrom: {secretKeyRef: {name: authentik-client-grafana, key: authorization}}}
            - {name: GF_AUTH_GENERIC_OAUTH_TOKEN_URL, valueFrom: {secretKeyRef: {name: authentik-client-grafana, key: token}}}
            - {name: GF_AUTH_GENERIC_OAUTH_API_URL, valueFrom: {secretKeyRef: {name: authentik-client-grafana, key: userinfo}}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/grafana}
            - {name: ca, mountPath: /etc/homelab-ca}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: grafana}}
        - {name: ca, configMap: {name: homelab-ca, optional: true}}
