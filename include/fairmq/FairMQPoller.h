// The older name of <fairmq/Poller.h>.

#pragma once

#include <fairmq/Poller.h>
