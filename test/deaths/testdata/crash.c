/* Dies in the way that its argument names. */
#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
	if (!strcmp(argv[1], "segv"))
		*(volatile int *)0 = 1;
	if (!strcmp(argv[1], "bus")) {
		int empty = open("empty", O_RDWR | O_CREAT, 0600);
		*(volatile char *)mmap(0, 4096, PROT_WRITE, MAP_SHARED, empty, 0) = 1;
	}
	assert(argc == 0);
}
