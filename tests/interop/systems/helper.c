/* The Windows programs that the check needs, by their first argument. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static BOOL WINAPI carry_on(DWORD event) { return event == CTRL_C_EVENT; }

/* Runs a command line in a console of its own, and prints all 32 bits of its exit code. */
static int apart(char *line) {
  STARTUPINFOA startup = {.cb = sizeof startup};
  PROCESS_INFORMATION child;
  DWORD code;
  SetConsoleCtrlHandler(NULL, FALSE);
  if (!CreateProcessA(NULL, line, NULL, NULL, FALSE, CREATE_NO_WINDOW, NULL, NULL, &startup, &child))
    return 1;
  WaitForSingleObject(child.hProcess, INFINITE);
  GetExitCodeProcess(child.hProcess, &code);
  printf("%lu\n", code);
  return 0;
}

/* Starts `helper wait` with our input and output, and ends before it. */
static int leave(void) {
  STARTUPINFOA startup = {.cb = sizeof startup,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
                          .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                          .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
  PROCESS_INFORMATION child;
  char line[] = "helper wait";
  return CreateProcessA(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child) ? 3 : 1;
}

int main(int count, char **words) {
  if (count < 2) return 2;
  if (!strcmp(words[1], "apart")) return apart(words[2]);
  if (!strcmp(words[1], "leave")) return leave();
  if (!strcmp(words[1], "exit")) ExitProcess(strtoul(words[2], NULL, 0));
  if (!strcmp(words[1], "ctrl-c")) {
    if (count > 2) SetConsoleCtrlHandler(carry_on, TRUE);
    if (!GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0)) return 1;
    Sleep(count > 2 ? 2000 : 60000);
    return 7;
  }
  if (!strcmp(words[1], "desktop")) {
    GetDesktopWindow();
    puts("ready");
    fflush(stdout);
    Sleep(INFINITE);
  }
  if (!strcmp(words[1], "words")) {
    for (int index = 2; index < count; index++) puts(words[index]);
    return 5;
  }
  /* Prints its variables, and ends when its input does. */
  if (!strcmp(words[1], "wait")) {
    for (char **variable = environ; *variable; variable++) puts(*variable);
    puts("");
    fflush(stdout);
    while (getchar() != EOF) {}
    return 3;
  }
  /* In the place of Git Bash: says what it is to run, and how much input it has. */
  int length = 0;
  while (getchar() != EOF) length++;
  printf("%s of %d bytes\n", getenv("TOKENLEDGER_WRAPPED"), length);
  return 0;
}
