package main

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	nodes   = 10_000
	jobs    = 100_000
	firstID = 1_000_000
	// mark holds the place of the delimiter, which is new with each call.
	mark = "\x1f......"
)

// standIn answers one command from a file, which it writes when first asked.
func standIn(dir, name string, args []string) error {
	line, delimiter := name+" "+strings.Join(args, " "), mark
	if at := strings.IndexByte(line, mark[0]); at >= 0 {
		delimiter = line[at : at+len(mark)]
	}
	line, _, _ = strings.Cut(strings.ReplaceAll(line, delimiter, mark), " --starttime")
	file := filepath.Join(dir, fmt.Sprint(crc32.ChecksumIEEE([]byte(line))))
	if _, err := os.Stat(file); err != nil {
		var out bytes.Buffer
		generate(&out, strings.Fields(line))
		if err := os.WriteFile(file, out.Bytes(), 0o600); err != nil {
			return err
		}
	}
	in, err := os.Open(file)
	if err != nil {
		return err
	}
	defer in.Close()
	rows, out := bufio.NewScanner(in), bufio.NewWriterSize(os.Stdout, 64<<10)
	for rows.Scan() {
		row := rows.Bytes()
		for i := 0; i < len(row); i++ {
			if row[i] == mark[0] {
				i += copy(row[i:], delimiter) - 1
			}
		}
		_, _ = out.Write(row) // Flush reports it
		_ = out.WriteByte('\n')
	}
	return out.Flush()
}

func generate(w io.Writer, args []string) {
	flag := func(name string) string {
		if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, name) }); i >= 0 {
			return args[i][len(name):]
		}
		return ""
	}
	now := time.Now().Unix()
	switch last := args[len(args)-1]; {
	case args[0] == "squeue":
		columns := strings.Split(strings.ReplaceAll(flag("--Format="), ":0"+mark, ""), ",")
		for i := range jobs {
			writeRow(w, columns, queued(i, now, flag("--user=")))
		}
	case last == "--helpformat":
		fmt.Fprintln(w, "JobID")
	case args[0] == "sacct": // a tenth of the jobs have just ended, with three steps each
		columns := strings.Split(flag("--format="), ",")
		for i := range jobs / 10 {
			for _, step := range []string{"", ".batch", ".extern", ".0"} {
				writeRow(w, columns, ended(i, now, step))
			}
		}
	case last == "config":
		fmt.Fprintln(w, "ClusterName = large")
	case last == "partitions":
		for i := range 20 {
			fmt.Fprintf(w, "PartitionName=p%d State=UP MaxTime=7-00:00:00\n", i)
		}
	case last == "reservations":
		for i := range 20 {
			fmt.Fprintf(w, "ReservationName=r%d StartTime=%d EndTime=%d Nodes=n[%05d-%05d] NodeCnt=500\n", i, now+int64(i+1)*3600, now+86400, i*500, i*500+499)
		}
	case last == "nodes":
		for i := range nodes {
			writeNode(w, i)
		}
	}
}

func writeRow(w io.Writer, columns []string, row map[string]any) {
	for _, column := range columns {
		if value, known := row[column]; known {
			fmt.Fprint(w, value)
		}
		fmt.Fprint(w, mark)
	}
	fmt.Fprintln(w)
}

func tres(i int) string {
	return fmt.Sprintf("cpu=%d,mem=%dM,node=1,billing=%d,gres/gpu=%d,gres/gpu:a100=%[4]d", 1+i%32, 4000*(1+i%7), 20+i%32, 1+i%4)
}

// queued makes four jobs in ten run. Asked for one user's, it gives that user all of them.
func queued(i int, now int64, user string) map[string]any {
	if user == "" {
		user = fmt.Sprint("user", i%500)
	}
	row := map[string]any{
		"JobArrayID": firstID + i, "JobID": firstID + i, "Cluster": "large", "RestartCnt": 0, "UserName": user, "Account": fmt.Sprint("project", i%50),
		"Partition": fmt.Sprint("p", i%20), "QOS": "normal", "State": "PENDING", "Reason": "Priority", "SubmitTime": now - int64(i),
		"StartTime": "N/A", "EndTime": "N/A", "TimeLimit": "1-00:00:00", "NumTasks": 1, "tres-alloc": tres(i), "exit_code": "0:0",
		"BatchFlag": 1, "WorkDir": "/scratch/" + user + "/experiments", "STDOUT": "/scratch/" + user + "/logs/%x-%j.out", "Name": fmt.Sprint("train-lr-", i),
	}
	if i < jobs*4/10 {
		row["State"], row["Reason"], row["StartTime"], row["NodeList"] = "RUNNING", "None", now-int64(i), fmt.Sprintf("n%05d", i%nodes)
	}
	return row
}

func ended(i int, now int64, step string) map[string]any {
	id := fmt.Sprint(firstID+i, step)
	return map[string]any{
		"JobID": id, "JobIDRaw": id, "Cluster": "large", "User": fmt.Sprint("user", i%500), "Account": "project", "Partition": fmt.Sprint("p", i%20),
		"QOS": "normal", "State": "COMPLETED", "ExitCode": "0:0", "Submit": now - int64(i), "Start": now - int64(i), "End": now, "Timelimit": "1-00:00:00",
		"NodeList": fmt.Sprintf("n%05d", i%nodes), "NTasks": 1, "AllocTRES": tres(i), "ReqTRES": tres(i), "TotalCPU": "01:02:03", "MaxRSS": "1234567K",
		"TRESUsageInTot": "cpu=01:02:03,energy=0,fs/disk=9787912,mem=1234567K,pages=59,vmem=1741956K", "JobName": "train",
	}
}

func writeNode(w io.Writer, i int) {
	state, used := "MIXED", i%5
	if i%97 == 0 {
		state = "MIXED+DRAIN"
	}
	fmt.Fprintf(w, "NodeName=n%05d Arch=x86_64 CoresPerSocket=32 CPUAlloc=%d CPUEfctv=64 CPUTot=64 CPULoad=12.25 AvailableFeatures=ib ActiveFeatures=ib "+
		"Gres=gpu:a100:4(S:0-1) GresDrain=N/A GresUsed=gpu:a100:%d(IDX:0-3) NodeAddr=n%05[1]d NodeHostName=n%05[1]d Version=24.11.7 "+
		"OS=Linux 5.14.0 #1 SMP RealMemory=512000 AllocMem=%[4]d FreeMem=300000 Sockets=2 Boards=1 State=%[5]s ThreadsPerCore=1 TmpDisk=0 Weight=1 "+
		"Owner=N/A MCS_label=N/A Partitions=p%[6]d BootTime=1800000000 SlurmdStartTime=1800000000 LastBusyTime=1800000000 "+
		"CfgTRES=cpu=64,mem=500G,billing=64,gres/gpu=4,gres/gpu:a100=4 AllocTRES=cpu=%[2]d,gres/gpu=%[3]d CurrentWatts=0 AveWatts=0\n",
		i, 1+used*15, used, used*64000, state, i/500)
}
