package cli

func closingSummary(runDir string) string { return "jgm: recorded in " + runDir + "\n" }
