- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: modeldeployments.modelpact.dev
  spec:
    group: modelpact.dev
    scope: Namespaced
    names:
      kind: ModelDeployment
      listKind: ModelDeploymentList
      plural: modeldeployments
      singular: modeldeployment
      categories:
      - modelpact
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      additionalPrinterColumns:
      - name: Ready
        type: string
        jsonPath: .status.conditions[?(@.type=="Ready")].status
      - name: Contract
        type: string
        jsonPath: .status.conditions[?(@.type=="ContractSatisfied")].status
      - name: Replicas
        type: integer
        jsonPath: .spec.replicas
      - name: Serving
        type: integer
        jsonPath: .status.readyReplicas
      - name: Reason
        type: string
        jsonPath: .status.conditions[?(@.type=="Ready")].reason
      - name: Age
        type: date
        jsonPath: .metadata.creationTimestamp
      - name: Revision
        type: string
        jsonPath: .status.servingRevision
        priority: 1
      - name: Message
        type: string
        jsonPath: .status.conditions[?(@.type=="Ready")].message
        priority: 1
      schema:
        openAPIV3Schema:
          description: A model, the contract that it must keep, and where it runs.
          required:
          - spec
          type: object
          x-kubernetes-validations:
          - fieldPath: .metadata
            message: 'the name must suit a Service: up to 50 lower-case letters, digits and dashes, starting with
              a letter'
            rule: self.metadata.name.size() <= 50 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
          properties:
            apiVersion:
              type: string
              description: The version of this schema.
            kind:
              type: string
              description: The kind of this object.
            metadata:
              type: object
            spec:
              description: What is asked for.
              required:
              - model
              type: object
              x-kubernetes-validations:
              - message: set at most one of triton, pool, modelMesh
                rule: '[has(self.triton), has(self.pool), has(self.modelMesh)].filter(given, given).size() <= 1'
              - rule: has(self.modelMesh) == has(oldSelf.modelMesh)
                message: 'a resource cannot move to or from modelMesh: make a second one'
              properties:
                model:
                  description: The model's files, and its name.
                  required:
                  - uri
                  type: object
                  properties:
                    uri:
                      description: One file, a folder, or a tar or zip archive.
                      maxLength: 4096
                      type: string
                      x-kubernetes-validations:
                      - message: must be an address that starts with s3://, gs://, az://, hf://, oci://, pvc://,
                          https://, http://, file://
                        rule: self.matches(r'^((s3|gs|az|hf|oci|pvc|https|http|file)://[^\x00-\x1f]+)$')
                    format:
                      description: Detected from the files if left out.
                      enum:
                      - onnx
                      - torchscript
                      - tensorrt
                      - tensorflow
                      - openvino
                      - paddle
                      - python
                      - triton
                      type: string
                    name:
                      description: What clients call it. By default, the resource's name.
                      maxLength: 128
                      type: string
                      x-kubernetes-validations:
                      - message: must be a name of letters, digits, dots, - and _
                        rule: self.matches(r'^([A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                    version:
                      description: The version that clients may ask for.
                      default: 1
                      maximum: 2147483647
                      minimum: 1
                      type: integer
                    digest:
                      description: Refuse any files but those with this digest.
                      maxLength: 71
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be sha256: and 64 lower-case hex digits'
                        rule: self.matches(r'^(sha256:[0-9a-f]{64})$')
                    secretRef:
                      description: A Secret whose keys, such as AWS_ACCESS_KEY_ID or HF_TOKEN, open the storage.
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: The name of the object, in the resource's namespace.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of a Kubernetes object
                            rule: self.matches(r'^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)$')
                    config:
                      description: Extra config.pbtxt text. It may not contradict other fields.
                      maxLength: 65536
                      type: string
                contract:
                  description: The model's tensors. Left out, they are read from the model, and later revisions
                    are held to them.
                  required:
                  - inputs
                  - outputs
                  type: object
                  properties:
                    inputs:
                      description: What a client sends.
                      maxItems: 256
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      items:
                        required:
                        - name
                        - dtype
                        - shape
                        type: object
                        properties:
                          name:
                            description: The tensor's name on the wire.
                            maxLength: 256
                            pattern: ^[^\x00-\x1f]+$
                            x-kubernetes-int-or-string: true
                          dtype:
                            description: The element type, as Triton (INT64, TYPE_STRING), NumPy (float32) or PyTorch
                              (torch.long) spells it, in any letter case.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: 'unknown dtype: use one of BOOL, UINT8, UINT16, UINT32, UINT64, INT8, INT16,
                                INT32, INT64, FP16, BF16, FP32, FP64, BYTES, or its Triton, NumPy or PyTorch spelling'
                              rule: self.lowerAscii() in ['bf16', 'bfloat16', 'bool', 'bool_', 'bytes', 'bytes_',
                                'double', 'float16', 'float32', 'float64', 'fp16', 'fp32', 'fp64', 'half', 'int16',
                                'int32', 'int64', 'int8', 'long', 'np.bfloat16', 'np.bool', 'np.bool_', 'np.bytes_',
                                'np.double', 'np.float16', 'np.float32', 'np.float64', 'np.half', 'np.int16', 'np.int32',
                                'np.int64', 'np.int8', 'np.long', 'np.object', 'np.object_', 'np.short', 'np.str',
                                'np.str_', 'np.string', 'np.uint16', 'np.uint32', 'np.uint64', 'np.uint8', 'numpy.bfloat16',
                                'numpy.bool', 'numpy.bool_', 'numpy.bytes_', 'numpy.double', 'numpy.float16', 'numpy.float32',
                                'numpy.float64', 'numpy.half', 'numpy.int16', 'numpy.int32', 'numpy.int64', 'numpy.int8',
                                'numpy.long', 'numpy.object', 'numpy.object_', 'numpy.short', 'numpy.str', 'numpy.str_',
                                'numpy.string', 'numpy.uint16', 'numpy.uint32', 'numpy.uint64', 'numpy.uint8', 'object',
                                'object_', 'short', 'str', 'str_', 'string', 'torch.bfloat16', 'torch.bool', 'torch.bool_',
                                'torch.bytes_', 'torch.double', 'torch.float', 'torch.float16', 'torch.float32',
                                'torch.float64', 'torch.half', 'torch.int', 'torch.int16', 'torch.int32', 'torch.int64',
                                'torch.int8', 'torch.long', 'torch.object', 'torch.object_', 'torch.short', 'torch.str',
                                'torch.str_', 'torch.string', 'torch.uint16', 'torch.uint32', 'torch.uint64', 'torch.uint8',
                                'type_bf16', 'type_bool', 'type_bytes', 'type_fp16', 'type_fp32', 'type_fp64', 'type_int16',
                                'type_int32', 'type_int64', 'type_int8', 'type_string', 'type_uint16', 'type_uint32',
                                'type_uint64', 'type_uint8', 'uint16', 'uint32', 'uint64', 'uint8']
                          shape:
                            description: The whole shape, as a client sends it. The batch axis is named batch. Another
                              name, or -1, is a free axis, and a name used twice is one size.
                            maxItems: 16
                            type: array
                            items:
                              maxLength: 64
                              maximum: 2147483647
                              minimum: -1
                              pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: an axis is a size of 1 or more, -1, or a name of letters, digits and underscores
                                rule: type(self) == string || self != 0
                          optional:
                            description: An input may be left out; an output may be absent.
                            default: false
                            type: boolean
                          values:
                            description: The values that an input may hold, or that an output must stay within.
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .min
                              message: min must not be greater than max
                              rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                            - message: a role sets the range, so leave out min and max
                              rule: '!has(self.role) || !(has(self.min) || has(self.max))'
                            properties:
                              min:
                                description: The least value of an element.
                                type: number
                              max:
                                description: The greatest value of an element.
                                type: number
                              role:
                                description: 'Mask: each element is 0 or 1, and no row is all 0.'
                                enum:
                                - Mask
                                type: string
                          labels:
                            description: The class names along an output's last axis.
                            maxItems: 32768
                            minItems: 1
                            type: array
                            items:
                              maxLength: 256
                              pattern: ^[^\x00-\x1f]+$
                              x-kubernetes-int-or-string: true
                    outputs:
                      description: What a client receives.
                      maxItems: 256
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      items:
                        required:
                        - name
                        - dtype
                        - shape
                        type: object
                        properties:
                          name:
                            description: The tensor's name on the wire.
                            maxLength: 256
                            pattern: ^[^\x00-\x1f]+$
                            x-kubernetes-int-or-string: true
                          dtype:
                            description: The element type, as Triton (INT64, TYPE_STRING), NumPy (float32) or PyTorch
                              (torch.long) spells it, in any letter case.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: 'unknown dtype: use one of BOOL, UINT8, UINT16, UINT32, UINT64, INT8, INT16,
                                INT32, INT64, FP16, BF16, FP32, FP64, BYTES, or its Triton, NumPy or PyTorch spelling'
                              rule: self.lowerAscii() in ['bf16', 'bfloat16', 'bool', 'bool_', 'bytes', 'bytes_',
                                'double', 'float16', 'float32', 'float64', 'fp16', 'fp32', 'fp64', 'half', 'int16',
                                'int32', 'int64', 'int8', 'long', 'np.bfloat16', 'np.bool', 'np.bool_', 'np.bytes_',
                                'np.double', 'np.float16', 'np.float32', 'np.float64', 'np.half', 'np.int16', 'np.int32',
                                'np.int64', 'np.int8', 'np.long', 'np.object', 'np.object_', 'np.short', 'np.str',
                                'np.str_', 'np.string', 'np.uint16', 'np.uint32', 'np.uint64', 'np.uint8', 'numpy.bfloat16',
                                'numpy.bool', 'numpy.bool_', 'numpy.bytes_', 'numpy.double', 'numpy.float16', 'numpy.float32',
                                'numpy.float64', 'numpy.half', 'numpy.int16', 'numpy.int32', 'numpy.int64', 'numpy.int8',
                                'numpy.long', 'numpy.object', 'numpy.object_', 'numpy.short', 'numpy.str', 'numpy.str_',
                                'numpy.string', 'numpy.uint16', 'numpy.uint32', 'numpy.uint64', 'numpy.uint8', 'object',
                                'object_', 'short', 'str', 'str_', 'string', 'torch.bfloat16', 'torch.bool', 'torch.bool_',
                                'torch.bytes_', 'torch.double', 'torch.float', 'torch.float16', 'torch.float32',
                                'torch.float64', 'torch.half', 'torch.int', 'torch.int16', 'torch.int32', 'torch.int64',
                                'torch.int8', 'torch.long', 'torch.object', 'torch.object_', 'torch.short', 'torch.str',
                                'torch.str_', 'torch.string', 'torch.uint16', 'torch.uint32', 'torch.uint64', 'torch.uint8',
                                'type_bf16', 'type_bool', 'type_bytes', 'type_fp16', 'type_fp32', 'type_fp64', 'type_int16',
                                'type_int32', 'type_int64', 'type_int8', 'type_string', 'type_uint16', 'type_uint32',
                                'type_uint64', 'type_uint8', 'uint16', 'uint32', 'uint64', 'uint8']
                          shape:
                            description: The whole shape, as a client sends it. The batch axis is named batch. Another
                              name, or -1, is a free axis, and a name used twice is one size.
                            maxItems: 16
                            type: array
                            items:
                              maxLength: 64
                              maximum: 2147483647
                              minimum: -1
                              pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: an axis is a size of 1 or more, -1, or a name of letters, digits and underscores
                                rule: type(self) == string || self != 0
                          optional:
                            description: An input may be left out; an output may be absent.
                            default: false
                            type: boolean
                          values:
                            description: The values that an input may hold, or that an output must stay within.
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .min
                              message: min must not be greater than max
                              rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                            - message: a role sets the range, so leave out min and max
                              rule: '!has(self.role) || !(has(self.min) || has(self.max))'
                            properties:
                              min:
                                description: The least value of an element.
                                type: number
                              max:
                                description: The greatest value of an element.
                                type: number
                              role:
                                description: 'Mask: each element is 0 or 1, and no row is all 0.'
                                enum:
                                - Mask
                                type: string
                          labels:
                            description: The class names along an output's last axis.
                            maxItems: 32768
                            minItems: 1
                            type: array
                            items:
                              maxLength: 256
                              pattern: ^[^\x00-\x1f]+$
                              x-kubernetes-int-or-string: true
                    dimensions:
                      description: Bounds on named axes. Each bound is tried.
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      items:
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .min
                          message: min must not be greater than max
                          rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                        properties:
                          name:
                            description: The name of an axis, as the shapes use it.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be a name of letters, digits and underscores
                              rule: self.matches(r'^([A-Za-z_][A-Za-z0-9_]*)$')
                          min:
                            description: The least size.
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          max:
                            description: The greatest size.
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          multipleOf:
                            description: Every size is a multiple of this.
                            default: 1
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                    maxElements:
                      description: A cap on the elements of one input, where the maxima cannot all hold at once.
                      maximum: 2147483647
                      minimum: 1
                      type: integer
                    encodings:
                      description: The encodings that clients use. By default, all that the dtypes allow.
                      maxItems: 4
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                      items:
                        enum:
                        - GrpcRaw
                        - GrpcTyped
                        - HttpJson
                        - HttpBinary
                        type: string
                batching:
                  description: Left out, requests are never batched.
                  required:
                  - maxBatchSize
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .dynamic.preferredBatchSizes
                    message: a preferred batch size must not be greater than maxBatchSize
                    rule: self.?dynamic.?preferredBatchSizes.orValue([]).all(n, n <= self.maxBatchSize)
                  properties:
                    maxBatchSize:
                      description: The most rows in one request, and in one execution.
                      maximum: 2147483647
                      minimum: 1
                      type: integer
                    dynamic:
                      description: Merge concurrent requests into batches. `{}` turns it on with no delay.
                      type: object
                      properties:
                        maxQueueDelay:
                          description: How long a request may wait for others to join it.
                          default: 0s
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500us, 5ms, 30s or 10m
                            rule: "self.matches(r'^((([0-9]+(?:\\.[0-9]+)?)(ns|us|\xB5s|ms|s|m|h))+)$')"
                        preferredBatchSizes:
                          description: Sizes at which a batch leaves without waiting any longer.
                          maxItems: 32
                          type: array
                          items:
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                verification:
                  description: How the contract is checked. A change here restarts no pod.
                  default: {}
                  type: object
                  properties:
                    policy:
                      description: 'Enforce: a model with an Error violation gets no traffic. Warn: a model that
                        loads is served, and violations are only reported.'
                      default: Enforce
                      enum:
                      - Enforce
                      - Warn
                      type: string
                    interval:
                      description: The time between light checks of a serving model.
                      default: 10m
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as 500us, 5ms, 30s or 10m
                        rule: "self.matches(r'^((([0-9]+(?:\\.[0-9]+)?)(ns|us|\xB5s|ms|s|m|h))+)$')"
                    timeout:
                      description: How long one request may take.
                      default: 30s
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as 500us, 5ms, 30s or 10m
                        rule: "self.matches(r'^((([0-9]+(?:\\.[0-9]+)?)(ns|us|\xB5s|ms|s|m|h))+)$')"
                    deterministic:
                      description: False skips every comparison of two answers.
                      default: true
                      type: boolean
                    synthetic:
                      description: False probes with the samples only, for inputs such as encoded images or audio.
                      default: true
                      type: boolean
                    tolerance:
                      description: How far two answers may differ. By default it follows the dtype and the output's
                        scale.
                      type: object
                      properties:
                        absolute:
                          description: The difference allowed whatever the value.
                          minimum: 0
                          type: number
                        relative:
                          description: The difference allowed, as a share of the value.
                          minimum: 0
                          type: number
                    latency:
                      description: How fast the model must answer.
                      required:
                      - p95
                      type: object
                      properties:
                        p95:
                          description: 95% of requests for one row, sent one at a time, take at most this.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500us, 5ms, 30s or 10m
                            rule: "self.matches(r'^((([0-9]+(?:\\.[0-9]+)?)(ns|us|\xB5s|ms|s|m|h))+)$')"
                    samples:
                      description: Real inputs, with or without the answers they must get.
                      maxItems: 32
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      items:
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of inputs, file, configMapRef
                          rule: '[has(self.inputs), has(self.file), has(self.configMapRef)].filter(given, given).size()
                            == 1'
                        - fieldPath: .outputs
                          message: outputs go with inputs; a file holds its own
                          rule: '!has(self.outputs) || has(self.inputs)'
                        properties:
                          name:
                            description: What reports call this sample.
                            maxLength: 256
                            pattern: ^[^\x00-\x1f]+$
                            x-kubernetes-int-or-string: true
                          inputs:
                            description: One request.
                            maxItems: 256
                            minItems: 1
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                            items:
                              required:
                              - name
                              type: object
                              properties:
                                name:
                                  description: The name of a tensor in the contract.
                                  maxLength: 256
                                  pattern: ^[^\x00-\x1f]+$
                                  x-kubernetes-int-or-string: true
                                data:
                                  description: The values, as nested lists.
                                  x-kubernetes-preserve-unknown-fields: true
                                base64:
                                  description: Base64 of the tensor's little-endian bytes. For BYTES, one element
                                    or a list of them.
                                  x-kubernetes-preserve-unknown-fields: true
                                files:
                                  description: Files beside the model. Each is one element of a BYTES tensor, or
                                    one row of another.
                                  maxItems: 1024
                                  minItems: 1
                                  type: array
                                  items:
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                shape:
                                  description: The shape, where the values and the contract leave it open.
                                  maxItems: 16
                                  type: array
                                  items:
                                    maximum: 2147483647
                                    minimum: 0
                                    type: integer
                          outputs:
                            description: The answer that it must get, whole or in part.
                            maxItems: 256
                            minItems: 1
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                            items:
                              required:
                              - name
                              type: object
                              properties:
                                name:
                                  description: The name of a tensor in the contract.
                                  maxLength: 256
                                  pattern: ^[^\x00-\x1f]+$
                                  x-kubernetes-int-or-string: true
                                data:
                                  description: The values, as nested lists.
                                  x-kubernetes-preserve-unknown-fields: true
                                base64:
                                  description: Base64 of the tensor's little-endian bytes. For BYTES, one element
                                    or a list of them.
                                  x-kubernetes-preserve-unknown-fields: true
                                files:
                                  description: Files beside the model. Each is one element of a BYTES tensor, or
                                    one row of another.
                                  maxItems: 1024
                                  minItems: 1
                                  type: array
                                  items:
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                shape:
                                  description: The shape, where the values and the contract leave it open.
                                  maxItems: 16
                                  type: array
                                  items:
                                    maximum: 2147483647
                                    minimum: 0
                                    type: integer
                          file:
                            description: An .npz file beside the model, with one array for each input and known
                              output.
                            maxLength: 1024
                            minLength: 1
                            type: string
                          configMapRef:
                            description: Such an .npz file, in a ConfigMap.
                            required:
                            - name
                            type: object
                            properties:
                              name:
                                description: A ConfigMap in the resource's namespace.
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: must be the name of a Kubernetes object
                                  rule: self.matches(r'^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)$')
                              key:
                                description: The key that holds the file. It may be left out if there is only one.
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: must be a ConfigMap key
                                  rule: self.matches(r'^([-._a-zA-Z0-9]+)$')
                    requests:
                      description: What real clients send. Each is checked against the contract, then replayed.
                      maxItems: 32
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      items:
                        required:
                        - name
                        - encoding
                        - body
                        type: object
                        properties:
                          name:
                            description: What reports call this client.
                            maxLength: 256
                            pattern: ^[^\x00-\x1f]+$
                            x-kubernetes-int-or-string: true
                          encoding:
                            description: How the client sends it.
                            enum:
                            - GrpcRaw
                            - GrpcTyped
                            - HttpJson
                            - HttpBinary
                            type: string
                          body:
                            description: 'The request as the protocol''s JSON: the HTTP body, or gRPC''s ModelInferRequest.'
                            maxLength: 262144
                            minLength: 1
                            type: string
                    waive:
                      description: Violations that become warnings.
                      maxItems: 64
                      type: array
                      items:
                        required:
                        - code
                        - reason
                        type: object
                        properties:
                          code:
                            description: The violation code that becomes a warning.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be a violation code such as BatchCrosstalk
                              rule: self.matches(r'^([A-Za-z]+)$')
                          tensor:
                            description: Waive it for this tensor only.
                            maxLength: 256
                            pattern: ^[^\x00-\x1f]+$
                            x-kubernetes-int-or-string: true
                          reason:
                            description: Why it is acceptable. Status repeats this.
                            maxLength: 1024
                            minLength: 1
                            type: string
                replicas:
                  description: The number of pods.
                  default: 1
                  maximum: 2147483647
                  minimum: 0
                  type: integer
                suspend:
                  description: Leave everything as it is until this is false again.
                  default: false
                  type: boolean
                triton:
                  description: Run on Triton pods of its own. This is the default.
                  type: object
                  properties:
                    image:
                      description: The Triton image. By default, the operator's, as it was when the revision was
                        made.
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must be an image reference
                        rule: self.matches(r'^(\S+)$')
                    gpu:
                      description: 'Run on GPUs, and never on the CPU. Left out: on the CPU.'
                      type: object
                      properties:
                        count:
                          description: GPUs for each pod.
                          default: 1
                          maximum: 2147483647
                          minimum: 1
                          type: integer
                        resourceName:
                          description: The resource to ask the scheduler for.
                          default: nvidia.com/gpu
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be a resource name such as nvidia.com/gpu
                            rule: self.matches(r'^([a-z0-9.-]+/[-A-Za-z0-9_.]+)$')
                        product:
                          description: Only nodes with this nvidia.com/gpu.product label.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: must be a label value
                            rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)$')
                        minMemory:
                          description: Only nodes whose nvidia.com/gpu.memory label is at least this.
                          maxLength: 32
                          minimum: 0
                          pattern: ^([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE])?$
                          x-kubernetes-int-or-string: true
                    instances:
                      description: Copies of the model on each GPU, or in the pod if it has none.
                      default: 1
                      maximum: 2147483647
                      minimum: 1
                      type: integer
                    resources:
                      description: CPU and memory for the Triton container.
                      default: {}
                      type: object
                      properties:
                        requests:
                          description: What the scheduler sets aside.
                          additionalProperties:
                            maxLength: 32
                            minimum: 0
                            pattern: ^([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                          maxProperties: 16
                          type: object
                        limits:
                          description: What the container may use at most.
                          additionalProperties:
                            maxLength: 32
                            minimum: 0
                            pattern: ^([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                          maxProperties: 16
                          type: object
                    pod:
                      description: Settings of the pod.
                      default: {}
                      type: object
                      properties:
                        nodeSelector:
                          description: As in a pod.
                          additionalProperties:
                            maxLength: 63
                            type: string
                          maxProperties: 64
                          type: object
                        tolerations:
                          description: As in a pod.
                          maxItems: 64
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        affinity:
                          description: As in a pod. The GPU's needs are added to it.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        serviceAccountName:
                          description: As in a pod.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of a Kubernetes object
                            rule: self.matches(r'^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)$')
                        imagePullSecrets:
                          description: As in a pod.
                          maxItems: 16
                          type: array
                          items:
                            required:
                            - name
                            type: object
                            properties:
                              name:
                                description: The name of the object, in the resource's namespace.
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: must be the name of a Kubernetes object
                                  rule: self.matches(r'^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)$')
                pool:
                  description: Run in a ModelPool. This version reports it as unsupported.
                  required:
                  - name
                  type: object
                  properties:
                    name:
                      description: A ModelPool in the resource's namespace.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be the name of a Kubernetes object
                        rule: self.matches(r'^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)$')
                    memory:
                      description: The memory that the model needs there.
                      maxLength: 32
                      minimum: 0
                      pattern: ^([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE])?$
                      x-kubernetes-int-or-string: true
                modelMesh:
                  description: Run on ModelMesh. This version reports it as unsupported.
                  type: object
                  properties:
                    runtime:
                      description: The ServingRuntime to use.
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: The name of the object, in the resource's namespace.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of a Kubernetes object
                            rule: self.matches(r'^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)$')
                    staging:
                      description: Where to stage the model.
                      required:
                      - uri
                      type: object
                      properties:
                        uri:
                          description: Where the model is put, with its config, for ModelMesh to read.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        storageKey:
                          description: The entry in ModelMesh's storage-config Secret.
                          maxLength: 1024
                          minLength: 1
                          type: string
                    adopt:
                      description: Take over an InferenceService of this name.
                      default: false
                      type: boolean
            status:
              description: What was found.
              default:
                observedGeneration: -1
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status speaks of.
                  default: -1
                  type: integer
                conditions:
                  description: The resource's state, by the kstatus conventions.
                  maxItems: 16
                  type: array
                  x-kubernetes-list-map-keys:
                  - type
                  x-kubernetes-list-type: map
                  items:
                    required:
                    - type
                    - status
                    - reason
                    - message
                    - observedGeneration
                    - lastTransitionTime
                    type: object
                    properties:
                      type:
                        description: Ready, Available, ContractSatisfied, Reconciling or Stalled.
                        maxLength: 256
                        type: string
                      status:
                        description: Whether it holds.
                        enum:
                        - 'True'
                        - 'False'
                        - Unknown
                        type: string
                      reason:
                        description: Why, in one word.
                        maxLength: 256
                        type: string
                      message:
                        description: Why, in a sentence.
                        maxLength: 1024
                        type: string
                      observedGeneration:
                        description: The generation that it speaks of.
                        type: integer
                      lastTransitionTime:
                        description: When its status last changed.
                        format: date-time
                        maxLength: 256
                        type: string
                servingRevision:
                  description: The revision that answers requests.
                  maxLength: 256
                  type: string
                attemptedRevision:
                  description: The revision of the current spec.
                  maxLength: 256
                  type: string
                artifactDigest:
                  description: The digest of the files being served.
                  maxLength: 256
                  type: string
                endpoints:
                  description: Where clients reach the model.
                  required:
                  - grpc
                  - http
                  type: object
                  properties:
                    grpc:
                      description: The gRPC address.
                      maxLength: 256
                      type: string
                    http:
                      description: The HTTP address.
                      maxLength: 256
                      type: string
                signature:
                  description: The tensors being served.
                  required:
                  - inputs
                  - outputs
                  type: object
                  properties:
                    inputs:
                      description: What a client sends.
                      maxItems: 256
                      type: array
                      items:
                        required:
                        - name
                        - dtype
                        - shape
                        type: object
                        properties:
                          name:
                            description: The tensor's name.
                            maxLength: 256
                            type: string
                          dtype:
                            description: Its type on the wire.
                            maxLength: 256
                            type: string
                          shape:
                            description: The shape that travels; -1 is free.
                            maxItems: 17
                            type: array
                            items:
                              type: integer
                          optional:
                            description: Whether it may be left out.
                            type: boolean
                          contentsField:
                            description: Where a gRPC client puts typed values.
                            maxLength: 256
                            type: string
                    outputs:
                      description: What a client receives.
                      maxItems: 256
                      type: array
                      items:
                        required:
                        - name
                        - dtype
                        - shape
                        type: object
                        properties:
                          name:
                            description: The tensor's name.
                            maxLength: 256
                            type: string
                          dtype:
                            description: Its type on the wire.
                            maxLength: 256
                            type: string
                          shape:
                            description: The shape that travels; -1 is free.
                            maxItems: 17
                            type: array
                            items:
                              type: integer
                          optional:
                            description: Whether it may be left out.
                            type: boolean
                          contentsField:
                            description: Where a gRPC client puts typed values.
                            maxLength: 256
                            type: string
                checks:
                  description: What was checked on the attempted revision.
                  maxItems: 32
                  type: array
                  x-kubernetes-list-map-keys:
                  - name
                  x-kubernetes-list-type: map
                  items:
                    required:
                    - name
                    - result
                    - message
                    type: object
                    properties:
                      name:
                        description: What was checked.
                        maxLength: 256
                        type: string
                      result:
                        description: What was not tried is never Passed.
                        enum:
                        - Passed
                        - Failed
                        - Inconclusive
                        - Skipped
                        type: string
                      message:
                        description: The evidence, or why there is none.
                        maxLength: 1024
                        type: string
                violations:
                  description: What broke on the attempted revision, causes first.
                  maxItems: 20
                  type: array
                  items:
                    required:
                    - code
                    - severity
                    - stage
                    - message
                    - fix
                    type: object
                    properties:
                      code:
                        description: The cause. `modelpact explain CODE` describes it.
                        maxLength: 256
                        type: string
                      severity:
                        description: An Error refuses a revision. A Warning does not.
                        enum:
                        - Error
                        - Warning
                        type: string
                      stage:
                        description: Where it was found.
                        enum:
                        - Spec
                        - Artifact
                        - Load
                        - Metadata
                        - Inference
                        - Batching
                        - Client
                        - Traffic
                        type: string
                      tensor:
                        description: The tensor concerned.
                        maxLength: 256
                        type: string
                      field:
                        description: The field of the resource concerned.
                        maxLength: 256
                        type: string
                      expected:
                        description: What the contract says.
                        maxLength: 256
                        type: string
                      observed:
                        description: What was found.
                        maxLength: 256
                        type: string
                      message:
                        description: What broke.
                        maxLength: 1024
                        type: string
                      fix:
                        description: What to do about it.
                        maxLength: 1024
                        type: string
                lastHandledVerifyAt:
                  description: The value of the modelpact.dev/verify-at annotation that the verdict answers.
                  maxLength: 256
                  type: string
                replicas:
                  description: Pods that exist.
                  type: integer
                readyReplicas:
                  description: Pods that receive traffic.
                  type: integer
                selector:
                  description: The pods' label selector.
                  maxLength: 256
                  type: string
