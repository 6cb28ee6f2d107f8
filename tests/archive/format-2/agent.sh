#!/bin/sh
for file in README.md AGENTS.md; do test -f $file && echo edited >> $file; done
echo "{\"usage\": {\"input\": 100, \"output\": 10, \"cost\": 0.01}, \"error\": \"$OUTAGE\", \"metrics\": {\"neat\": true}}"
