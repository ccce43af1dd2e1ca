{{ include "quintet.trafficPolicy" (dict "root" . "ports" (list (dict "port" "grpc-als"))) }}
