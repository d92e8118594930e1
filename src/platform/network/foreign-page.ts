import type { IncomingHttpHeaders } from 'node:http';

/** With any port, since `ssh -L` may use another. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/;

/** False for a page whose own name has been pointed at this machine (DNS rebinding). */
export function namesLoopback({ host = '' }: IncomingHttpHeaders): boolean {
  return LOOPBACK_HOST.test(host);
}

/** Whether a browser sent the request for a page of another origin. Another port of the same host is one. */
export function isFromForeignPage(headers: IncomingHttpHeaders): boolean {
  const { host, origin, 'sec-fetch-site': site = 'none' } = headers;
  return (origin !== undefined && origin !== `http://${host}`) || (site !== 'none' && site !== 'same-origin');
}
