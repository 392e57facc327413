// A device whose states are changed by a thread of its own program, as an experiment's control system would.
// It takes two runs, and sets the property "run-number" before each.

#include "example.h"

#include <pthread.h>

static const char CONTROLLER[] = "run-control";

static int run(fmq_device *device, void *user) {
    (void)user;
    fmq_channel *data;
    TRY(fmq_device_channel(device, "data", 0, &data));
    return send_numbered_text(data, "Data of run", number_option(device, "run-number"));
}

static int go(fmq_device *device, uint32_t transition, uint32_t state) {
    TRY(fmq_device_change_state(device, CONTROLLER, transition));
    TRY(fmq_machine_wait_state(fmq_device_machine(device), state, FMQ_WAIT_FOREVER));
    say("%s led to %s", fmq_transition_name(transition), fmq_state_name(state));
    return FMQ_OK;
}

static int take_runs(fmq_device *device) {
    TRY(go(device, FMQ_TRANSITION_INIT_DEVICE, FMQ_STATE_INITIALIZING_DEVICE));
    TRY(go(device, FMQ_TRANSITION_COMPLETE_INIT, FMQ_STATE_INITIALIZED));
    TRY(go(device, FMQ_TRANSITION_BIND, FMQ_STATE_BOUND));
    TRY(go(device, FMQ_TRANSITION_CONNECT, FMQ_STATE_DEVICE_READY));
    TRY(go(device, FMQ_TRANSITION_INIT_TASK, FMQ_STATE_READY));
    for (uint64_t number = 101; number <= 102; number++) {
        TRY(fmq_config_set_uint(fmq_device_config(device), "run-number", number));
        TRY(go(device, FMQ_TRANSITION_RUN, FMQ_STATE_READY)); // The run ends by itself.
    }
    TRY(go(device, FMQ_TRANSITION_RESET_TASK, FMQ_STATE_DEVICE_READY));
    TRY(go(device, FMQ_TRANSITION_RESET_DEVICE, FMQ_STATE_IDLE));
    return go(device, FMQ_TRANSITION_END, FMQ_STATE_EXITING);
}

static void *control(void *device) {
    if (take_runs(device) != FMQ_OK) {
        fmq_log(FMQ_SEVERITY_WARN, fmq_last_error());
        // This is refused if a signal has taken control away, and the device is already on its way out.
        fmq_device_change_state(device, CONTROLLER, FMQ_TRANSITION_ERROR_FOUND);
    }
    return NULL;
}

static int run_under_control(fmq_device *device, int argc, char **argv) {
    bool should_run;
    TRY(fmq_device_on(device, FMQ_STAGE_RUN, run, NULL));
    TRY(fmq_device_parse_arguments(device, argc, argv, &should_run));
    if (!should_run)
        return FMQ_OK;

    // Since control is taken first, the built-in controller only watches for SIGINT and SIGTERM.
    fmq_controller *signal_watch;
    TRY(fmq_device_take_control(device, CONTROLLER));
    TRY(fmq_controller_start(device, &signal_watch));

    pthread_t thread;
    int result = pthread_create(&thread, NULL, control, device) ? fmq_fail("cannot start a thread") : FMQ_OK;
    if (result == FMQ_OK) {
        result = fmq_device_run(device);
        pthread_join(thread, NULL);
    }
    fmq_controller_free(signal_watch);
    return result;
}

int main(int argc, char **argv) {
    fmq_device *device = NULL;
    bool failed = fmq_device_new(&device) != FMQ_OK || run_under_control(device, argc, argv) != FMQ_OK;
    if (failed)
        fmq_log(FMQ_SEVERITY_ERROR, fmq_last_error());
    fmq_device_free(device);
    return failed;
}
