/* A library with one import to rebind. */
#include <unistd.h>

int SUBJECT(void) { return getppid() + 1; }
