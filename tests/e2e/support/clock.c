/* Moves the wall clock by CLOCK_SHIFT_SECONDS, for the program itself. The engine keeps the real
   one, since its threads wait until times that the kernel would take years to reach. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <time.h>

static int is_the_program(void *caller) {
  Dl_info its, programs;
  return dladdr(caller, &its) && dladdr((void *)getauxval(AT_ENTRY), &programs) &&
         its.dli_fbase == programs.dli_fbase;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  static int (*real)(clockid_t, struct timespec *);
  if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
  int outcome = real(clock, time);
  const char *shift = clock == CLOCK_REALTIME ? getenv("CLOCK_SHIFT_SECONDS") : NULL;
  if (shift && is_the_program(__builtin_return_address(0))) time->tv_sec += atol(shift);
  return outcome;
}
