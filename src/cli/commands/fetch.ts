export { fetchOutput as main } from '../../remote/client/receipts.ts';
