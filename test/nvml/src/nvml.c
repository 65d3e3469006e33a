/* A stand-in for libnvidia-ml.so.1, compiled against NVIDIA's own header. */
#include "script.h"
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

/* A handle is the address of the byte at its card's position in the script. */
static char handles[MAX_CARDS];
static void *watched[MAX_CARDS]; /* by which event set */
static int delivered[MAX_CARDS];

static nvmlDevice_t handle(int i) { return (nvmlDevice_t){(void *)&handles[i]}; }
static int position(nvmlDevice_t d) { return (char *)d.handle - handles; }
static nvmlReturn_t leave(nvmlReturn_t ret) { pthread_mutex_unlock(&lock); return ret; }

static nvmlReturn_t check(int i, const char *function) {
	if (i >= script.count || script.cards[i].lost) return NVML_ERROR_GPU_IS_LOST;
	if (strstr(script.cards[i].unsupported, function)) return NVML_ERROR_NOT_SUPPORTED;
	return NVML_SUCCESS;
}

/* GET runs statements with the device's card in c. */
#define GET(...) { \
	enter(position(d)); \
	struct card *c = &script.cards[position(d)]; \
	nvmlReturn_t ret = check(position(d), __func__); \
	if (ret == NVML_SUCCESS) { __VA_ARGS__; } \
	(void)c; \
	return leave(ret); \
}

nvmlReturn_t nvmlInit_v2(void) { enter(-1); return leave(script.init); }
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }

const char *nvmlErrorString(nvmlReturn_t ret) {
	switch (ret) {
	case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
	case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
	case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
	default: return "Unknown Error";
	}
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *n) {
	enter(-1);
	for (*n = 0; visible(*n) >= 0;) ++*n;
	return leave(NVML_SUCCESS);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned n, nvmlDevice_t *d) {
	enter(-1);
	int i = visible(n);
	if (i < 0) return leave(NVML_ERROR_INVALID_ARGUMENT);
	if (script.cards[i].denied) return leave(NVML_ERROR_NO_PERMISSION);
	*d = handle(i);
	return leave(check(i, __func__));
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t d, char *s, unsigned n) GET(snprintf(s, n, "%s", c->uuid))
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t d, char *s, unsigned n) GET(snprintf(s, n, "%s", c->model))
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t d, nvmlPciInfo_t *p) GET(memset(p, 0, sizeof *p); p->bus = c->bus)
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t d, unsigned *v) GET(if (c->minor < 0) ret = NVML_ERROR_NOT_SUPPORTED; else *v = c->minor)
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t d, unsigned *v) GET(*v = c->power * 1000)
nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t d, unsigned *v) GET(*v = c->limit * 1000)
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t d, nvmlTemperatureSensors_t s, unsigned *v) GET(*v = c->temperature)
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t d, nvmlClockType_t t, unsigned *v) GET(*v = t == NVML_CLOCK_MEM ? c->mem : c->sm)
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t d, unsigned long long *v) GET(*v = c->throttle)
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t d, unsigned long long *v) GET(*v = c->throttle)

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t d, unsigned long long *v)
GET(*v = (c->energy + c->power * (now() - c->since)) * 1000)

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t d, nvmlMemoryErrorType_t t, nvmlEccCounterType_t k, unsigned long long *v)
GET(*v = t == NVML_MEMORY_ERROR_TYPE_CORRECTED ? c->corrected : c->uncorrected)

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t d, nvmlUtilization_t *u)
GET(if (c->slices || c->parent >= 0) ret = NVML_ERROR_NOT_SUPPORTED; else u->gpu = c->utilization, u->memory = c->busy)

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t d, nvmlMemory_t *m)
GET(m->total = c->total; m->used = c->used; m->free = c->total - c->used)

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t d, nvmlMemory_v2_t *m)
GET(if (m->version != nvmlMemory_v2) ret = NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	m->total = c->total; m->used = c->used; m->reserved = 0; m->free = c->total - c->used)

static nvmlReturn_t list(struct card *c, int mps, unsigned *n, nvmlProcessInfo_t *p) {
	unsigned room = *n;
	*n = 0;
	for (int i = 0; i < c->processes; i++)
		if (c->process[i].mps == mps && ++*n <= room) p[*n - 1] = (nvmlProcessInfo_t){c->process[i].pid, c->process[i].memory, -1, -1};
	return *n > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t d, unsigned *n, nvmlProcessInfo_t *p) GET(ret = list(c, 0, n, p))
nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v3(nvmlDevice_t d, unsigned *n, nvmlProcessInfo_t *p) GET(ret = list(c, 1, n, p))
nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t d, unsigned *n, nvmlProcessInfo_t *p) GET(*n = 0)

/* MIG. A slice's GPU instance id is its position in the script. */

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t d, unsigned *current, unsigned *pending) GET(*current = *pending = c->slices > 0)
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t d, unsigned *n) GET(*n = 7)
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t d, unsigned *id) GET(*id = position(d))
nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t d, unsigned *id) GET(*id = 0)

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t d, unsigned n, nvmlDevice_t *slice)
GET(if (n >= (unsigned)c->slices || c[1 + n].denied) ret = NVML_ERROR_NOT_FOUND; else *slice = handle(position(d) + 1 + n))

struct nvmlGpmSample_st { double at, utilization; };

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t d, nvmlGpmSupport_t *s) GET(s->isSupportedDevice = c->gpm)

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *s) {
	s->handle = calloc(1, sizeof *s->handle);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t d, unsigned id, nvmlGpmSample_t s)
GET(s.handle->at = now(); s.handle->utilization = script.cards[id].utilization)

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *g) {
	if (g->sample2.handle->at - g->sample1.handle->at < 0.1) return NVML_ERROR_INVALID_ARGUMENT;
	for (unsigned i = 0; i < g->numMetrics; i++) {
		g->metrics[i].nvmlReturn = g->metrics[i].metricId == NVML_GPM_METRIC_GRAPHICS_UTIL ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
		g->metrics[i].value = g->sample2.handle->utilization;
	}
	return NVML_SUCCESS;
}

/* Events. As with the real driver, Xids from before registering are not told. */

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *s) {
	s->handle = malloc(1);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t d, unsigned long long types, nvmlEventSet_t s)
GET(for (int i = 0; i <= c->slices; i++)
	watched[position(d) + i] = types & nvmlEventTypeXidCriticalError ? s.handle : NULL, delivered[position(d) + i] = c[i].xids)

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t s, nvmlEventData_t *e, unsigned timeout) {
	enter(-1);
	for (int i = 0; i < script.count; i++) {
		struct card *c = &script.cards[i];
		if (watched[i] != s.handle) continue;
		if (c->lost && delivered[i] >= c->xids) return leave(NVML_ERROR_GPU_IS_LOST);
		if (delivered[i] < c->xids) {
			*e = (nvmlEventData_t){handle(c->parent < 0 ? i : c->parent), nvmlEventTypeXidCriticalError, c->xid[delivered[i]++], c->parent < 0 ? -1 : i, -1};
			return leave(NVML_SUCCESS);
		}
	}
	return leave(NVML_ERROR_TIMEOUT);
}
