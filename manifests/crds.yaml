---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    homelab.mortenolsen.pro/applied-hash: 0af73cbef8cd9507
  name: environments.homelab.mortenolsen.pro
spec:
  group: homelab.mortenolsen.pro
  names:
    categories:
    - homelab
    kind: Environment
    plural: environments
    singular: environment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.domain
      name: Domain
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A domain with its storage and shared services.
        properties:
          spec:
            description: A domain with its storage and shared services.
            properties:
              domain:
                description: Apps get host names directly below this domain.
                maxLength: 189
                type: string
                x-kubernetes-validations:
                - message: must be a lower-case DNS name such as lab.example.com
                  rule: >-
                    self.matches(r'^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$')
              postgres:
                default:
                  storage:
                    size: 1Gi
                description: The environment's PostgresCluster.
                properties:
                  allowedExtensions:
                    description: |-
                      The extensions that a PostgresDatabase may ask for. They are installed with superuser rights. By default,
                      those that PostgreSQL marks as trusted.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be the name of a PostgreSQL extension
                        rule: self.matches(r'^[A-Za-z0-9_][-A-Za-z0-9_]*$')
                    maxItems: 64
                    nullable: true
                    type: array
                  image:
                    description: |-
                      An image with the PostgreSQL programs on its PATH and a user with id 999; by default the official one for
                      version 17. The major version must be that of the data.
                    maxLength: 512
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image reference such as postgres:17
                      rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9._/:@]*$')
                  resources:
                    description: The server's CPU and memory.
                    nullable: true
                    properties:
                      limits:
                        description: The most that the container may use.
                        nullable: true
                        properties:
                          cpu:
                            description: Cores, such as 2 or 500m.
                            minimum: 0.0
                            nullable: true
                            pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            description: Bytes of logs and temporary files.
                            minimum: 0.0
                            nullable: true
                            pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Bytes, such as 512Mi.
                            minimum: 0.0
                            nullable: true
                            pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        description: What the scheduler reserves.
                        nullable: true
                        properties:
                          cpu:
                            description: Cores, such as 2 or 500m.
                            minimum: 0.0
                            nullable: true
                            pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            description: Bytes of logs and temporary files.
                            minimum: 0.0
                            nullable: true
                            pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Bytes, such as 512Mi.
                            minimum: 0.0
                            nullable: true
                            pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  storage:
                    default:
                      size: 1Gi
                    description: The claim that holds the data.
                    properties:
                      size:
                        default: 1Gi
                        description: From 1Mi to 1Pi. It cannot shrink.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a size from 1Mi to 1Pi, such as 10Gi
                          rule: >-
                            isQuantity(self) && !quantity(self).isLessThan(quantity('1Mi')) &&
                            !quantity(self).isGreaterThan(quantity('1Pi'))
                      storageClass:
                        description: By default the Environment's, `<environment>-retain`. It cannot change.
                        maxLength: 253
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "must be a Kubernetes name: lower-case letters, digits, - and ."
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    type: object
                    x-kubernetes-validations:
                    - message: size cannot shrink
                      rule: "!isQuantity(self.size) || !isQuantity(oldSelf.size) || !quantity(self.size).isLessThan(quantity(oldSelf.size))"
                    - message: storageClass cannot change, since the data would stay behind
                      rule: "has(self.storageClass) ? has(oldSelf.storageClass) && self.storageClass == oldSelf.storageClass : !has(oldSelf.storageClass)"
                type: object
              storage:
                default: {}
                description: Where the environment's volumes are kept.
                properties:
                  location:
                    description: >-
                      A directory in one of the driver's pools; by default `<first pool>/<name>`.
                      Changing it moves no data.
                    maxLength: 1024
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an absolute path without ..
                      rule: self.startsWith('/') && !(self + '/').contains('/../')
                type: object
              tls:
                description: Where the certificate for the domain comes from.
                properties:
                  issuer:
                    description: The cert-manager ClusterIssuer that issues it.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: "must be a Kubernetes name: lower-case letters, digits, - and ."
                      rule: self.matches(r'^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                required:
                - issuer
                type: object
            required:
            - domain
            - tls
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the operator last saw.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              storageClass:
                description: The StorageClass for claims whose data should be kept.
                nullable: true
                type: string
              storageLocation:
                description: The directory in which that class keeps its volumes.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Environment
        type: object
        x-kubernetes-validations:
        - message: the name must start with a letter, hold no dots and have at most 35 characters
          optionalOldSelf: true
          rule: >-
            oldSelf.hasValue() || (self.metadata.name.size() <= 35 &&
            self.metadata.name.matches('^[a-z][-a-z0-9]*$'))
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    homelab.mortenolsen.pro/applied-hash: 08b24243e5ed2819
  name: postgres-clusters.homelab.mortenolsen.pro
spec:
  group: homelab.mortenolsen.pro
  names:
    categories:
    - homelab
    kind: PostgresCluster
    plural: postgres-clusters
    singular: postgrescluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: One PostgreSQL server on a volume that is kept.
        properties:
          spec:
            description: One PostgreSQL server on a volume that is kept.
            properties:
              allowedExtensions:
                description: |-
                  The extensions that a PostgresDatabase may ask for. They are installed with superuser rights. By default,
                  those that PostgreSQL marks as trusted.
                items:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: must be the name of a PostgreSQL extension
                    rule: self.matches(r'^[A-Za-z0-9_][-A-Za-z0-9_]*$')
                maxItems: 64
                nullable: true
                type: array
              environment:
                description: The Environment whose StorageClass holds the data.
                maxLength: 317
                type: string
                x-kubernetes-validations:
                - message: must be name or namespace/name, in lower case
                  rule: >-
                    self.matches(r'^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?/)?[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
              image:
                description: |-
                  An image with the PostgreSQL programs on its PATH and a user with id 999; by default the official one for
                  version 17. The major version must be that of the data.
                maxLength: 512
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be an image reference such as postgres:17
                  rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9._/:@]*$')
              resources:
                description: The server's CPU and memory.
                nullable: true
                properties:
                  limits:
                    description: The most that the container may use.
                    nullable: true
                    properties:
                      cpu:
                        description: Cores, such as 2 or 500m.
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                        x-kubernetes-int-or-string: true
                      ephemeral-storage:
                        description: Bytes of logs and temporary files.
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                        x-kubernetes-int-or-string: true
                      memory:
                        description: Bytes, such as 512Mi.
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                        x-kubernetes-int-or-string: true
                    type: object
                  requests:
                    description: What the scheduler reserves.
                    nullable: true
                    properties:
                      cpu:
                        description: Cores, such as 2 or 500m.
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                        x-kubernetes-int-or-string: true
                      ephemeral-storage:
                        description: Bytes of logs and temporary files.
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                        x-kubernetes-int-or-string: true
                      memory:
                        description: Bytes, such as 512Mi.
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$
                        x-kubernetes-int-or-string: true
                    type: object
                type: object
              storage:
                default:
                  size: 1Gi
                description: The claim that holds the data.
                properties:
                  size:
                    default: 1Gi
                    description: From 1Mi to 1Pi. It cannot shrink.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a size from 1Mi to 1Pi, such as 10Gi
                      rule: >-
                        isQuantity(self) && !quantity(self).isLessThan(quantity('1Mi')) &&
                        !quantity(self).isGreaterThan(quantity('1Pi'))
                  storageClass:
                    description: By default the Environment's, `<environment>-retain`. It cannot change.
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: "must be a Kubernetes name: lower-case letters, digits, - and ."
                      rule: self.matches(r'^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                type: object
                x-kubernetes-validations:
                - message: size cannot shrink
                  rule: "!isQuantity(self.size) || !isQuantity(oldSelf.size) || !quantity(self.size).isLessThan(quantity(oldSelf.size))"
                - message: storageClass cannot change, since the data would stay behind
                  rule: "has(self.storageClass) ? has(oldSelf.storageClass) && self.storageClass == oldSelf.storageClass : !has(oldSelf.storageClass)"
            required:
            - environment
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the operator last saw.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              version:
                description: The version that the server reported at the last login.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: PostgresCluster
        type: object
        x-kubernetes-validations:
        - message: the name must start with a letter, hold no dots and have at most 52 characters
          optionalOldSelf: true
          rule: >-
            oldSelf.hasValue() || (self.metadata.name.size() <= 52 &&
            self.metadata.name.matches('^[a-z][-a-z0-9]*$'))
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    homelab.mortenolsen.pro/applied-hash: 43df83ed6977205a
  name: postgresdatabases.homelab.mortenolsen.pro
spec:
  group: homelab.mortenolsen.pro
  names:
    categories:
    - homelab
    kind: PostgresDatabase
    plural: postgresdatabases
    singular: postgresdatabase
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.database
      name: Database
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A database and a role for one app, with their credentials in the Secret
          `<name>-postgres-database`.
        properties:
          spec:
            description: >-
              A database and a role for one app, with their credentials in the Secret
              `<name>-postgres-database`.
            properties:
              cluster:
                description: >-
                  The PostgresCluster `<name>-postgres-cluster` or, if there is none, the one
                  called `<name>`.
                maxLength: 317
                type: string
                x-kubernetes-validations:
                - message: must be name or namespace/name, in lower case
                  rule: >-
                    self.matches(r'^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?/)?[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
              deletionPolicy:
                default: Retain
                description: Whether deleting this object keeps or drops the database and the role.
                enum:
                - Retain
                - Delete
                type: string
              extensions:
                description: >-
                  Extensions to install, in this order, from those that the server allows. None
                  is ever removed.
                items:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: must be the name of a PostgreSQL extension
                    rule: self.matches(r'^[A-Za-z0-9_][-A-Za-z0-9_]*$')
                maxItems: 32
                type: array
            required:
            - cluster
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the operator last saw.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              database:
                description: The name of the database and of its role.
                nullable: true
                type: string
              databaseId:
                description: >-
                  Stands for this database's contents. A database that is made again gets a new
                  one.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: PostgresDatabase
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 235 characters
          optionalOldSelf: true
          rule: oldSelf.hasValue() || (self.metadata.name.size() <= 235)
    served: true
    storage: true
    subresources:
      status: {}
