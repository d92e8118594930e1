import { sparePort } from './rig/spare-port';

test('a spare port is never given out twice', async () => {
  // Among 400 that were drawn blindly, two would almost surely be the same.
  const ports = new Set();
  for (let n = 0; n < 400; n += 1) ports.add(await sparePort());
  expect(ports.size).toBe(400);
});
