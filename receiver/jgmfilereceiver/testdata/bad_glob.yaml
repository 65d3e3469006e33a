dirs: ["/shared/jgm/[a-"]
