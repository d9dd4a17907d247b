apiVersion: v1
kind: Service
metadata: { name: quorate }
spec:
  clusterIP: None
  # Members must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: { app: quorate }
  ports:
    - { name: client, port: 2379 }
    - { name: peer, port: 2380 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: quorate }
spec:
  serviceName: quorate
  replicas: 3
  podManagementPolicy: Parallel
  selector: { matchLabels: { app: quorate } }
  template:
    metadata: { labels: { app: quorate } }
    spec:
      securityContext: { runAsNonRoot: true, fsGroup: 1000 }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: { matchLabels: { app: quorate } }
      containers:
        - name: quorate
          image: quorate:0.1.0
          env:
            - name: POD
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          command:
            - quorate
            - --name=$(POD)
            - --data-dir=/var/lib/quorate/data
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --advertise-client-urls=http://$(POD).quorate:2379
            - --initial-cluster=quorate-0=http://quorate-0.quorate:2380,quorate-1=http://quorate-1.quorate:2380,quorate-2=http://quorate-2.quorate:2380
            - --auto-compaction-retention=1h
          # The ports open only once the index is loaded.
          startupProbe: { httpGet: { path: /livez, port: 2379 }, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /livez, port: 2379 }, timeoutSeconds: 10 }
          readinessProbe: { httpGet: { path: /readyz, port: 2379 }, timeoutSeconds: 10 }
          volumeMounts:
            - { name: data, mountPath: /var/lib/quorate }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 10Gi } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: quorate }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: quorate } }
