// The FairLogger version whose interface <fairlogger/Logger.h> offers.

#pragma once

#define FAIRLOGGER_VERSION_MAJOR 2
#define FAIRLOGGER_VERSION_MINOR 3
#define FAIRLOGGER_VERSION_PATCH 0
#define FAIRLOGGER_VERSION_DEC 20300
#define FAIRLOGGER_VERSION "2.3.0"
#define FAIRLOGGER_GIT_VERSION FAIRLOGGER_VERSION
#define FAIRLOGGER_GIT_DATE ""
