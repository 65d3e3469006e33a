node: {enabled: true, dir: jgm-nodes}
