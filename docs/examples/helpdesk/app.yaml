# The agent. Smart Router asks for the label and the annotation on its pod template, and no more.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: helpdesk
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: helpdesk}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: helpdesk
        smartrouter.dev/app: helpdesk
      annotations:
        # For the real OpenAI, write openai=https://api.openai.com/v1 and give your own key below.
        smartrouter.dev/proxy: openai=http://helpdesk-model:8081/v1
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 5 # the agent only waits for `kubectl exec`
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: helpdesk-agent:0.1.0
          env:
            - {name: OPENAI_API_KEY, value: not-a-real-key}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
