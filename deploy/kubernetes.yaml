# A cluster of three nodes with no volumes, on a Postgres of your own. README.md creates the Secret that it reads.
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
kind: Deployment
metadata:
  name: footprints
spec:
  replicas: 3
  # A new node is ready before an old one leaves.
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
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
            - --cluster-advertise=$(POD_IP):7400
            # Keeps serving until every proxy has dropped this pod.
            - --shutdown-delay=10s
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: FOOTPRINTS_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: footprints, key: database-url }
            - name: FOOTPRINTS_API_KEY
              valueFrom:
                secretKeyRef: { name: footprints, key: api-key }
            - name: FOOTPRINTS_CLUSTER_SECRET
              valueFrom:
                secretKeyRef: { name: footprints, key: cluster-secret }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: cluster, containerPort: 7400 }
            - { name: metrics, containerPort: 9090 }
          # Migrations come before the first answer.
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
