import { scratch } from '../../../support/scratch';
import { plan, userError } from './planning';

test('a glob that matches nothing is named in the refusal', async () => {
  const planned = plan({ items: { glob: 'nothing/*' } }, { cwd: scratch().dir });

  await expect(planned).rejects.toMatchObject(userError(/nothing\/\*.* has no items/));
});
