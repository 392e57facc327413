// The older name of <fairmq/UnmanagedRegion.h>.

#pragma once

#include <fairmq/UnmanagedRegion.h>
