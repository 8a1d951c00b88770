# A worker on every GPU node, with all of the node's GPUs. Set the image to your build of the Dockerfile's target gpu.
# Ranks live in the worker's pod, so replacing a pod ends them: drain its node first.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ringside-worker
spec:
  selector:
    matchLabels: {app: ringside-worker}
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels: {app: ringside-worker}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      runtimeClassName: nvidia
      hostNetwork: true
      hostIPC: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: ringside:gpu
          args: [worker, --name, $(NODE_NAME), --advertise, $(NODE_IP), --data, /data]
          envFrom:
            - secretRef: {name: ringside-worker} # RINGSIDE_SERVER and RINGSIDE_TOKEN
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
          # For the RDMA devices, locked memory and the kernel's log.
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          hostPath: {path: /var/lib/ringside-worker, type: DirectoryOrCreate}
