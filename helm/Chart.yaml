apiVersion: v2
name: midwatch
description: Turns a failed data pipeline into a proven pull request, with one Job for each failure.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.29.0-0'
