# For SmolLM2-135M-Instruct on llama.cpp, behind a Service called llama:
#   llama-server --model smollm.gguf --alias smollm --ctx-size 1024 --parallel 2
# To check it from here:
#   modelpact verify resource.yaml --endpoint http://localhost:8080
apiVersion: modelpact.dev/v1alpha1
kind: EndpointContract
metadata:
  name: smollm
spec:
  endpoint:
    serviceRef: {name: llama, port: http}
    protocol: OpenAI
    model: smollm
  generation:
    # The two slots share --ctx-size, so one request gets half of it.
    contextLength: 512
    # With this model, llama.cpp b9222 accepts JsonObject and Tools, and answers in prose.
    features: [Streaming, JsonSchema]
    prompts:
      - name: capital
        messages: [{role: user, content: "What is the capital of France?"}]
        contains: Paris
