// The older name of ProgOptions.h.

#pragma once

#include <fairmq/ProgOptions.h>
