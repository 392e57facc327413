// The older name of <fairlogger/Logger.h>.

#pragma once

#include <fairlogger/Logger.h>
