apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  replicas: 1
  strategy: {type: Recreate}  # a second pod would wait for the first one's GPUs
  progressDeadlineSeconds: 7500
  template:
    metadata:
      annotations:  # without a port, Prometheus scrapes each that a container declares
        prometheus.io/scrape: "true"
        prometheus.io/path: /metrics
    spec:
      enableServiceLinks: false  # a Service named vllm would set VLLM_PORT, which vLLM reads
      automountServiceAccountToken: false
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: vllm
          image: vllm/vllm-openai
          command: [vllm]
          ports:
            - {name: http, containerPort: 8000}
          env:
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: inferbook, key: hf-token, optional: true}
            - name: VLLM_API_KEY
              valueFrom:
                secretKeyRef: {name: inferbook, key: api-key, optional: true}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - {name: DO_NOT_TRACK, value: "1"}
          volumeMounts:
            - {name: cache, mountPath: /root/.cache}  # checkpoints and compiled kernels
            - {name: shm, mountPath: /dev/shm}
          startupProbe:  # two hours, for the download and the first compilation
            httpGet: {path: /health, port: 8000}
            periodSeconds: 10
            failureThreshold: 720
          readinessProbe:
            httpGet: {path: /health, port: 8000}
            timeoutSeconds: 10
            failureThreshold: 6
          livenessProbe:  # a loaded server is slow to answer
            httpGet: {path: /health, port: 8000}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 6
      volumes:
        - name: cache
          persistentVolumeClaim: {claimName: inferbook-cache}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 16Gi}
