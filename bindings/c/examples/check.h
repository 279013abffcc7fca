#include <stdio.h>
#include <stdlib.h>

#include <fuselift.h>

// Ends the program if a call has failed.
static void check(fuselift_status *status) {
    if (status != NULL) {
        fprintf(stderr, "error: %s\n", fuselift_status_message(status));
        fuselift_status_release(status);
        exit(1);
    }
}
