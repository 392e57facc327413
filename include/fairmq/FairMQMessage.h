// The older name of <fairmq/Message.h>.

#pragma once

#include <fairmq/Message.h>
