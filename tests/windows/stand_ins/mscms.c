/* Qt asks for the screen's colour profile, and Wine 8 aborts. This says that there is none. */
#define ABSENT(name) __declspec(dllexport) void *name(void) { return 0; }

ABSENT(CloseColorProfile)
ABSENT(GetColorProfileFromHandle)
ABSENT(OpenColorProfileW)
ABSENT(WcsCreateIccProfile)
