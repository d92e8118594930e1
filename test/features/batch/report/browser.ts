import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { type Browser, type BrowserContextOptions, chromium } from 'playwright-core';
import { afterTest, scratch } from '../../../support/scratch';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const ON_MACOS = '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome';
const OFFLINE = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic'];
const MISSING = 'No Chrome or Chromium is on PATH';

const folders = (process.env.PATH ?? '').split(path.delimiter);
const executablePath = [...NAMES.flatMap((name) => folders.map((folder) => path.join(folder, name))), ON_MACOS].find(
  (file) => fs.existsSync(file),
);

const isSkipped = !executablePath && !process.env.REQUIRE_BROWSER;
// Jest drops the console output of a file in which no test ran.
if (isSkipped) process.stderr.write(`${MISSING}, so the browser tests are skipped.\n`);
export const describeInBrowser = isSkipped ? describe.skip : describe;

let browser: Browser | undefined;
afterAll(() => browser?.close());

async function launched() {
  if (!executablePath) throw new Error(`${MISSING}, and REQUIRE_BROWSER is set. Install one.`);
  // A name under .test leads to this machine, as a page's own does after DNS rebinding.
  const rebinding = '--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1';
  return (browser ??= await chromium.launch({
    executablePath,
    args: [...OFFLINE, '--disable-gpu', '--no-proxy-server', rebinding],
  }));
}

/** A browser with no cookies yet, which can reach only 127.0.0.1. */
export async function newProfile() {
  const context = await (await launched()).newContext();
  afterTest(() => context.close());
  return context;
}

/** Opens `html` from a file, as its reader would, and notes each request and complaint that follows. */
export async function open(html: string, options: BrowserContextOptions = {}) {
  const url = pathToFileURL(scratch({ 'report.html': html }).path('report.html')).href;
  const page = await (await launched()).newPage({ offline: true, ...options });
  afterTest(() => page.close());
  const requests: string[] = [];
  const complaints: string[] = [];
  page.on('request', (request) => request.url() !== url && requests.push(request.url()));
  page.on('console', (message) => complaints.push(message.text()));
  page.on('pageerror', (error) => complaints.push(error.message));
  await page.goto(url);
  return { page, requests, complaints };
}
