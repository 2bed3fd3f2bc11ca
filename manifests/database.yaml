# An environment, and a database in it for an app in another namespace.
apiVersion: v1
kind: Namespace
metadata: {name: home}
---
apiVersion: homelab.mortenolsen.pro/v1
kind: Environment
metadata: {name: home, namespace: home}
spec:
  domain: home.example.com
  tls: {issuer: cluster-issuer}
---
apiVersion: v1
kind: Namespace
metadata: {name: recipes}
---
apiVersion: homelab.mortenolsen.pro/v1
kind: PostgresDatabase
metadata: {name: recipes, namespace: recipes}
spec: {cluster: home/home}
---
apiVersion: v1
kind: Pod
metadata: {name: recipes, namespace: recipes}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: app
      image: postgres:17
      command: [sleep, "86400"]
      env:
        - name: DATABASE_URL
          valueFrom: {secretKeyRef: {name: recipes-postgres-database, key: url}}
