apiVersion: v1
kind: Namespace
metadata:
  name: staging
  annotations:
    quintet.dev/sleep-after: 15m
    quintet.dev/awake-hours: Mon-Fri 08:00-19:00 Europe/Berlin
    quintet.dev/wake-with: web, api, db
    quintet.dev/waiting-page: "true"
    quintet.dev/ignore-sources: monitoring/*
