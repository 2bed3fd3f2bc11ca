# `make crds` writes this file from the kinds in api/src/kinds.
authentikclients: {forAppAuthors: true}
authentikservers: {forAppAuthors: false}
bootstraps: {forAppAuthors: false}
environments: {forAppAuthors: false}
generate-secrets: {forAppAuthors: true}
httpservices: {forAppAuthors: true}
postgres-clusters: {forAppAuthors: false}
postgresdatabases: {forAppAuthors: true}
redis-servers: {forAppAuthors: true}
