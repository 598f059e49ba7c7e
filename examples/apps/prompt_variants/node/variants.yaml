agent:
  command: [node, on_node.mjs, "{{ task }}"]
