/* The script that the stand-in driver plays: a file named "script.<host name>"
 * or "script" in its own directory, read again whenever it is replaced. Each
 * line is a kind followed by tab-separated key=value pairs; see ../nvml.go. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MAX_CARDS 64
#define MAX_LIST 64

/* A card, or a slice of the card before it. */
struct card {
	char uuid[96], model[96], device[256], unsupported[256];
	int bus, minor, parent, slices, slice, gpm, lost, denied, hang;
	double utilization, busy, used, total, power, limit, energy, since;
	double temperature, sm, mem, throttle, corrected, uncorrected;
	int processes, xids;
	struct { unsigned pid; unsigned long long memory; int mps; } process[MAX_LIST];
	unsigned xid[MAX_LIST];
};

static struct { int init, hang, count; struct card cards[MAX_CARDS]; } script;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_REALTIME, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

static void set(struct card *c, const char *key, const char *value) {
#define TEXT(name) if (!strcmp(key, #name)) snprintf(c->name, sizeof c->name, "%s", value)
#define NUMBER(name) if (!strcmp(key, #name)) c->name = atof(value)
	TEXT(uuid); TEXT(model); TEXT(device); TEXT(unsupported);
	NUMBER(bus); NUMBER(minor); NUMBER(gpm); NUMBER(lost); NUMBER(denied); NUMBER(hang);
	NUMBER(utilization); NUMBER(busy); NUMBER(used); NUMBER(total); NUMBER(power); NUMBER(limit);
	NUMBER(energy); NUMBER(since); NUMBER(temperature); NUMBER(sm); NUMBER(mem); NUMBER(throttle);
	NUMBER(corrected); NUMBER(uncorrected);
	if (!strcmp(key, "xid") && c->xids < MAX_LIST) c->xid[c->xids++] = atoi(value);
	if (!strcmp(key, "process") && c->processes < MAX_LIST) {
		sscanf(value, "%u:%llu:%d", &c->process[c->processes].pid, &c->process[c->processes].memory, &c->process[c->processes].mps);
		c->processes++;
	}
}

static void parse(FILE *file) {
	char line[8192], *rest, *pair;
	int parent = -1;
	script.init = script.hang = script.count = 0;
	while (fgets(line, sizeof line, file) && script.count < MAX_CARDS) {
		char *kind = strtok_r(line, "\t\n", &rest);
		if (!kind) continue;
		if (!strcmp(kind, "driver")) {
			sscanf(rest, "init=%d hang=%d", &script.init, &script.hang);
			continue;
		}
		struct card *c = &script.cards[script.count];
		memset(c, 0, sizeof *c);
		c->parent = c->minor = -1;
		if (!strcmp(kind, "slice")) c->parent = parent, c->slice = script.cards[parent].slices++;
		else parent = script.count;
		script.count++;
		while ((pair = strtok_r(NULL, "\t\n", &rest))) {
			char *value = strchr(pair, '=');
			if (value) *value = 0, set(c, pair, value + 1);
		}
	}
}

/* load needs the lock. */
static void load(void) {
	static char own[4200], shared[4200];
	static struct stat seen;
	struct stat st;
	if (!*shared) {
		char self[4000] = "", host[100] = "";
#ifdef PROGRAM
		if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) return;
#else
		Dl_info info;
		dladdr(&script, &info);
		snprintf(self, sizeof self, "%s", info.dli_fname);
#endif
		gethostname(host, sizeof host - 1);
		snprintf(shared, sizeof shared, "%s/../script", dirname(self));
		snprintf(own, sizeof own, "%.4090s.%s", shared, host);
	}
	const char *path = stat(own, &st) == 0 ? own : shared;
	if (path == shared && stat(shared, &st) != 0) {
		script.hang = script.count = 0; /* the test is over */
		return;
	}
	if (st.st_ino == seen.st_ino && !memcmp(&st.st_mtim, &seen.st_mtim, sizeof st.st_mtim)) return;
	FILE *file = fopen(path, "re");
	if (!file) return;
	fstat(fileno(file), &seen);
	parse(file);
	fclose(file);
}

/* enter takes the lock once neither the driver nor the card hangs. */
static void enter(int card) {
	for (;;) {
		pthread_mutex_lock(&lock);
		load();
		if (!script.hang && (card < 0 || card >= script.count || !script.cards[card].hang)) return;
		pthread_mutex_unlock(&lock);
		usleep(20000);
	}
}

/* visible returns the position of the nth card that the device cgroup lets
 * through, as the real driver leaves the others out, or -1. It needs the lock. */
static int visible(unsigned n) {
	for (int i = 0; i < script.count; i++) {
		struct card *c = &script.cards[i];
		if (c->parent < 0 && (!*c->device || access(c->device, R_OK) == 0) && n-- == 0) return i;
	}
	return -1;
}
