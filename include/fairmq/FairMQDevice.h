// The older name of Device.h.

#pragma once

#include <fairmq/Device.h>
