// The older name of <fairmq/Parts.h>.

#pragma once

#include <fairmq/Parts.h>
