/* A policy as an FMI 2.0 co-simulation FMU. Value references count the inputs, then the actions, then the status. */
#include <string.h>

/* PERIOD, the seconds between two decisions or 0, the inputs' START values, and the prefix of the functions' names. */
#include "settings.h"

#include "fmi2Functions.h"
#include "policy.h"

#ifdef POLICY_MASK_SIZE
#define INPUTS (POLICY_OBSERVATION_SIZE + POLICY_MASK_SIZE)
#define ACT(state, values) policy_act(state, values, values + INPUTS, values + POLICY_OBSERVATION_SIZE)
#else
#define INPUTS POLICY_OBSERVATION_SIZE
#define ACT(state, values) policy_act(state, values, values + INPUTS)
#endif
#define STATUS (INPUTS + POLICY_ACTION_SIZE)

typedef struct {
    policy_state state, trial;
    float values[STATUS];
    int status, decided, changed;
    double time, next_decision;
    fmi2CallbackFreeMemory release;
} Instance;

static int is_due(const Instance *m) { return !m->decided || m->time >= m->next_decision - 1e-6 * PERIOD; }

/* A master may not read an output between setting an input and stepping. So when a decision is due, the outputs
 * already show its answer to the latest inputs, which are one of the master's steps old. Only a step changes the
 * policy's memory. */
static void refresh(Instance *m) {
    if (m->changed && is_due(m)) m->trial = m->state, m->status = ACT(&m->trial, m->values), m->changed = 0;
}

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real seconds, fmi2Boolean no_rollback) {
    Instance *m = (Instance *)c;
    m->time = time;
    if (is_due(m)) {
        const int on_time = m->decided && time < m->next_decision + PERIOD;
        m->status = ACT(&m->state, m->values), m->changed = 0, m->decided = 1;
        m->next_decision = (on_time ? m->next_decision : time) + PERIOD;
    }
    m->time = time + seconds;
    return fmi2OK;
}

fmi2Status fmi2Reset(fmi2Component c) {
    static const float start[INPUTS] = START;
    Instance *m = (Instance *)c;
    policy_reset(&m->state);
    memcpy(m->values, start, sizeof start);
    m->decided = 0, m->changed = 1;
    return fmi2OK;
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
        const fmi2CallbackFunctions *functions, fmi2Boolean visible, fmi2Boolean logging) {
    Instance *m = type == fmi2CoSimulation ? (Instance *)functions->allocateMemory(1, sizeof *m) : NULL;
    if (m) m->release = functions->freeMemory, fmi2Reset(m);
    return m;
}

void fmi2FreeInstance(fmi2Component c) {
    if (c) ((Instance *)c)->release(c);
}

fmi2Status fmi2SetReal(fmi2Component c, const fmi2ValueReference at[], size_t count, const fmi2Real values[]) {
    Instance *m = (Instance *)c;
    for (size_t i = 0; i < count; i++) {
        if (at[i] >= INPUTS) return fmi2Error;
        m->values[at[i]] = (float)values[i], m->changed = 1;
    }
    return fmi2OK;
}

fmi2Status fmi2GetReal(fmi2Component c, const fmi2ValueReference at[], size_t count, fmi2Real values[]) {
    Instance *m = (Instance *)c;
    refresh(m);
    for (size_t i = 0; i < count; i++) {
        if (at[i] >= STATUS) return fmi2Error;
        values[i] = m->values[at[i]];
    }
    return fmi2OK;
}

fmi2Status fmi2GetInteger(fmi2Component c, const fmi2ValueReference at[], size_t count, fmi2Integer values[]) {
    Instance *m = (Instance *)c;
    refresh(m);
    for (size_t i = 0; i < count; i++) {
        if (at[i] != STATUS) return fmi2Error;
        values[i] = m->status;
    }
    return fmi2OK;
}

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }
const char *fmi2GetVersion(void) { return fmi2Version; }

/* The standard wants every function, also those with nothing to do and those that this FMU does not offer. */
#define ANSWER(status, name, ...) fmi2Status fmi2##name(__VA_ARGS__) { return status; }
#define NO_SUCH(name, type) ANSWER(count ? fmi2Error : fmi2OK, name, fmi2Component c, const fmi2ValueReference at[], size_t count, type values[])
#define NO_STATUS(name, type) ANSWER(fmi2Discard, name, fmi2Component c, const fmi2StatusKind kind, type *value)
ANSWER(fmi2OK, SetDebugLogging, fmi2Component c, fmi2Boolean on, size_t count, const fmi2String categories[])
ANSWER(fmi2OK, SetupExperiment, fmi2Component c, fmi2Boolean has_tolerance, fmi2Real tolerance, fmi2Real start, fmi2Boolean has_stop, fmi2Real stop)
ANSWER(fmi2OK, EnterInitializationMode, fmi2Component c)
ANSWER(fmi2OK, ExitInitializationMode, fmi2Component c)
ANSWER(fmi2OK, Terminate, fmi2Component c)
NO_SUCH(SetInteger, const fmi2Integer)
NO_SUCH(SetBoolean, const fmi2Boolean)
NO_SUCH(SetString, const fmi2String)
NO_SUCH(GetBoolean, fmi2Boolean)
NO_SUCH(GetString, fmi2String)
NO_STATUS(GetStatus, fmi2Status)
NO_STATUS(GetRealStatus, fmi2Real)
NO_STATUS(GetIntegerStatus, fmi2Integer)
NO_STATUS(GetBooleanStatus, fmi2Boolean)
NO_STATUS(GetStringStatus, fmi2String)
ANSWER(fmi2Error, CancelStep, fmi2Component c)
ANSWER(fmi2Error, GetFMUstate, fmi2Component c, fmi2FMUstate *state)
ANSWER(fmi2Error, SetFMUstate, fmi2Component c, fmi2FMUstate state)
ANSWER(fmi2Error, FreeFMUstate, fmi2Component c, fmi2FMUstate *state)
ANSWER(fmi2Error, SerializedFMUstateSize, fmi2Component c, fmi2FMUstate state, size_t *size)
ANSWER(fmi2Error, SerializeFMUstate, fmi2Component c, fmi2FMUstate state, fmi2Byte bytes[], size_t size)
ANSWER(fmi2Error, DeSerializeFMUstate, fmi2Component c, const fmi2Byte bytes[], size_t size, fmi2FMUstate *state)
ANSWER(fmi2Error, GetDirectionalDerivative, fmi2Component c, const fmi2ValueReference unknown[], size_t unknowns,
       const fmi2ValueReference known[], size_t knowns, const fmi2Real seeds[], fmi2Real slopes[])
ANSWER(fmi2Error, SetRealInputDerivatives, fmi2Component c, const fmi2ValueReference at[], size_t count, const fmi2Integer orders[], const fmi2Real values[])
ANSWER(fmi2Error, GetRealOutputDerivatives, fmi2Component c, const fmi2ValueReference at[], size_t count, const fmi2Integer orders[], fmi2Real values[])
