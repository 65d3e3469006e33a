type: jgm_file
display_name: jgm File Receiver
description: Follows the run directories that jgm writes, and adds what the scheduler knows of every job.
github_project: jobgpumonitor/jgm

status:
  class: receiver
  disable_codecov_badge: true
  stability:
    beta: [logs, metrics, traces]
  unsupported_platforms: [darwin, windows]

tests:
  config:
    dirs: [/nonexistent/jgm/*]
    scheduler:
      type: none

telemetry:
  metrics:
    jgm_file_backlog:
      enabled: true
      stability: beta
      description: Bytes in followed files that are known to be unread.
      unit: "By"
      gauge: {value_type: int, async: true}
    jgm_file_bad_lines:
      enabled: true
      stability: beta
      description: Lines that were skipped as they are not OTLP/JSON within the limits.
      unit: "{line}"
      sum: {value_type: int, monotonic: true, async: true}
    jgm_file_directories:
      enabled: true
      stability: beta
      description: Directories that are followed.
      unit: "{directory}"
      gauge: {value_type: int, async: true}
    jgm_file_files:
      enabled: true
      stability: beta
      description: Files that are followed.
      unit: "{file}"
      gauge: {value_type: int, async: true}
    jgm_file_fs_calls:
      enabled: true
      stability: beta
      description: Calls to the file system.
      unit: "{call}"
      sum: {value_type: int, monotonic: true, async: true}
    jgm_file_holes:
      enabled: true
      stability: beta
      description: Runs of NUL bytes that were met, and are looked at again.
      unit: "{hole}"
      sum: {value_type: int, monotonic: true, async: true}
    jgm_file_lag:
      enabled: true
      stability: beta
      description: How long the directory that is furthest behind has not been read to its end.
      unit: "s"
      gauge: {value_type: double, async: true}
    jgm_file_lines:
      enabled: true
      stability: beta
      description: Lines that were read.
      unit: "{line}"
      sum: {value_type: int, monotonic: true, async: true}
    jgm_file_read:
      enabled: true
      stability: beta
      description: Bytes in the lines that were read.
      unit: "By"
      sum: {value_type: int, monotonic: true, async: true}
    jgm_file_refused_lines:
      enabled: true
      stability: beta
      description: Lines that were dropped as the backend refused them while it took others.
      unit: "{line}"
      sum: {value_type: int, monotonic: true, async: true}
    jgm_file_rewinds:
      enabled: true
      stability: beta
      description: Files that were cut short or replaced, and read again from their start.
      unit: "{file}"
      sum: {value_type: int, monotonic: true, async: true}
    jgm_file_runs:
      enabled: true
      stability: beta
      description: Runs that are followed.
      unit: "{run}"
      gauge: {value_type: int, async: true}
