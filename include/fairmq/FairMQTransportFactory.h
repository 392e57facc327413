// The older name of <fairmq/TransportFactory.h>.

#pragma once

#include <fairmq/FairMQLogger.h>
#include <fairmq/TransportFactory.h>
