// All that is tried on a cluster in good health. One file shares one browser.

import "./scenes/access.js";
import "./scenes/browsing.js";
import "./scenes/messages.js";
import "./scenes/actions.js";
import "./scenes/lag.js";
