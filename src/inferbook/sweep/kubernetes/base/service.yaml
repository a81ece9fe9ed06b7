apiVersion: v1
kind: Service
metadata:
  name: vllm
spec:
  ports:
    - {name: http, port: 8000, targetPort: 8000}
