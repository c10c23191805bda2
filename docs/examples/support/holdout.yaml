apiVersion: smartrouter.dev/v1alpha1
kind: Holdout
metadata:
  name: support # the app's name
spec:
  mode: active # with real users, start in shadow
  routeFraction: 1
  holdoutFraction: 0.1
  topUp: append # hands over, at each turn, the tools that the menu lacks
  recovery: {enabled: true} # lets the model ask for a tool
  neverPrune: [escalate_to_human]
  history:
    text: turns # records users' messages, which retraining needs
