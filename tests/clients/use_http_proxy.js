// Node's own fetch ignores HTTPS_PROXY, so the tests load this first.
import { EnvHttpProxyAgent, setGlobalDispatcher } from "undici";

setGlobalDispatcher(new EnvHttpProxyAgent());
