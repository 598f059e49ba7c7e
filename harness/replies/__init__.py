"""Reply formats. Each reads calls or a finish out of a reply, and writes one."""
