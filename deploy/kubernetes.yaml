# A cluster of three nodes on a Postgres of your own. README.md creates the Secret that it reads.
apiVersion: v1
kind: Service
metadata:
  name: footprints
spec:
  selector:
    app.kubernetes.io/name: footprints
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: v1
kind: Service
metadata:
  name: footprints-peers
spec:
  clusterIP: None
  # A node that is starting or draining still talks to its peers.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: footprints
  ports:
    - { name: cluster, port: 7400, targetPort: cluster }
    - { name: metrics, port: 9090, targetPort: metrics }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: footprints
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: footprints
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: footprints
spec:
  serviceName: footprints-peers
  replicas: 3
  # A node's journal must be replayed even while another node cannot start. Updates still roll one by one.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: footprints
  template:
    metadata:
      labels:
        app.kubernetes.io/name: footprints
    spec:
      # The shutdown delay, then up to two minutes for the handover and the last flush.
      terminationGracePeriodSeconds: 150
      automountServiceAccountToken: false
      # Service links would add FOOTPRINTS_* variables that are not settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: footprints
      containers:
        - name: footprints
          image: footprints:dev # replace with the image that you pushed
          args:
            - serve
            - --listen=:8080
            - --metrics-listen=:9090
            - --cluster-listen=:7400
            # Not the pod's name: DNS caches keep its old address for a while after a restart.
            - --cluster-advertise=$(POD_IP):7400
            # A folder of our own, since the top of the volume belongs to root.
            - --data-dir=/var/lib/footprints/node
            - --database-url-file=/etc/footprints/database-url
            - --api-key-file=/etc/footprints/api-key
            - --cluster-secret-file=/etc/footprints/cluster-secret
            # Keeps serving until every proxy has dropped this pod.
            - --shutdown-delay=10s
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: cluster, containerPort: 7400 }
            - { name: metrics, containerPort: 9090 }
          # Migrations and the journal's replay come before the first answer.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          # The server sizes its cache from the memory limit.
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: journal, mountPath: /var/lib/footprints }
            - { name: secrets, mountPath: /etc/footprints, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: secrets
          secret: { secretName: footprints, defaultMode: 0440 }
        - name: tmp
          emptyDir: {}
  # Each answered visit waits for a sync of this volume, so give it a fast storage class.
  volumeClaimTemplates:
    - metadata:
        name: journal
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 4Gi }
