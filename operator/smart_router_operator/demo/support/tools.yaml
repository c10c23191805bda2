# The shop's tools, by agent. They are model-written. A tool's action is one of these:
#
#   get: TABLE      the record with the given id, or its `fields`, and whatever is in `with`
#   find: TABLE     the first record that matches the arguments
#   list: TABLE     the records that match, under the table's name or the one in `as`
#   update: TABLE   sets what is in `with` on the record with the given id
#   add: TABLE      makes a record from `with`
#   email: SUBJECT  writes to the customer about the record with the given id
#   answer: VALUE   always the same
#
# In `with`, $NAME is that argument. A tool with no action has a function in tools.py.

parameters:
  address_id: {means: The saved address's id.}
  card_id: {means: The saved card's id.}
  city: {means: A city's name.}
  claim_id: {means: The claim's id.}
  country: {means: The destination country.}
  customer_id: {means: 'The account''s id, such as C-1001.'}
  day: {means: 'A day of the week, or a date as YYYY-MM-DD.'}
  email: {means: The new address.}
  enabled: {means: 'True to turn it on, false to turn it off.', type: bool}
  gift_card_id: {means: 'The code on the card, such as G-1001.'}
  invoice_id: {means: The invoice's id.}
  note: {means: The text to pass on.}
  order_id: {means: 'The order''s id, such as O-1001.'}
  payment_id: {means: The payment's id.}
  plan: {means: How often a box is sent., choices: [monthly, quarterly]}
  postcode: {means: The postal code.}
  product: {means: What the customer calls the product.}
  promo_code: {means: The code as the customer typed it.}
  quantity: {means: How many units., type: int}
  reason: {means: 'Why, in the customer''s own words.'}
  recall_id: {means: The recall's id.}
  repair_id: {means: 'The repair''s id, such as RP-1001.'}
  return_id: {means: 'The return''s id, such as R-1001.'}
  reward_id: {means: The reward's id.}
  size: {means: The size wanted., choices: [S, M, L, XL]}
  sku: {means: The product's stock code.}
  stars: {means: From 1 to 5., type: int}
  store_id: {means: The store's id.}
  subscription_id: {means: The subscription's id.}
  summary: {means: 'What the customer needs, in a sentence or two.'}
  tax_number: {means: The business's tax number.}
  ticket_id: {means: 'The ticket''s id, such as T-1001.'}
  tracking_number: {means: The parcel's tracking number.}
  warranty_id: {means: The warranty's id.}

support:
  # Orders that have not been delivered yet.
  get_order:
    does: 'Look up one order: what was bought, by whom, and its status.'
    takes: [order_id]
    returns: order_id, customer_id, sku, quantity, total and status.
    action: {get: orders}
  list_orders:
    does: List an account's orders, for a customer who has no order id at hand.
    takes: [customer_id]
    returns: orders, each with its order_id, sku, total and status.
    action: {list: orders}
  cancel_order:
    does: Cancel an order that has not left the warehouse.
    takes: [order_id, reason]
    returns: order_id and the new status.
    action: {update: orders, with: {status: cancelled, reason: $reason}}
  change_order_quantity:
    does: Change how many units an unshipped order holds.
    takes: [order_id, quantity]
    returns: order_id and the new quantity.
    action: {update: orders, with: {quantity: $quantity}}
  change_order_size:
    does: Swap the item in an unshipped order for another size.
    takes: [order_id, size]
    returns: order_id and the new size.
    action: {update: orders, with: {size: $size}}
  add_gift_wrap:
    does: Have an order gift-wrapped, with a card and without prices.
    takes: [order_id, note]
    returns: order_id and the gift_note.
    action: {update: orders, with: {gift_note: $note}}
  resend_order_confirmation:
    does: Email an order's confirmation again.
    takes: [order_id]
    returns: message_id and its status.
    action: {email: Your order}
  reorder:
    does: Place a new order for the same items as an earlier one.
    takes: [order_id]
    returns: The new order_id, its sku and total.
  hold_order:
    does: Keep an order in the warehouse until a given day.
    takes: [order_id, day]
    returns: order_id and held_until.
    action: {update: orders, with: {held_until: $day}}

  # Parcels and carriers.
  get_shipment:
    does: Find the parcel that carries an order.
    takes: [order_id]
    returns: tracking_number, carrier and status.
    action: {find: shipments}
  track_parcel:
    does: Ask the carrier where a parcel is and when it will arrive.
    takes: [tracking_number]
    returns: The latest status and the due date.
    action: {get: shipments, fields: [status, due]}
  redirect_parcel:
    does: Send a parcel that is on its way to another address.
    takes: [tracking_number, postcode]
    returns: tracking_number and the new postcode.
    action: {update: shipments, with: {postcode: $postcode}}
  reschedule_delivery:
    does: Move a parcel's delivery to another day.
    takes: [tracking_number, day]
    returns: tracking_number and the new due date.
    action: {update: shipments, with: {due: $day}}
  add_delivery_instructions:
    does: Tell the driver where to leave a parcel or how to get in.
    takes: [tracking_number, note]
    returns: tracking_number and the instructions.
    action: {update: shipments, with: {instructions: $note}}
  upgrade_shipping:
    does: Move a parcel to express delivery, for a fee.
    takes: [tracking_number]
    returns: tracking_number and the new carrier.
    action: {update: shipments, with: {carrier: express}}
  get_proof_of_delivery:
    does: Fetch the driver's photo and signature for a delivered parcel.
    takes: [tracking_number]
    returns: The status, and the photo if there is one.
    action: {get: shipments, fields: [status, photo]}
  report_lost_parcel:
    does: Open a claim with the carrier for a parcel that never arrived.
    takes: [tracking_number]
    returns: claim_id and its status.
  quote_shipping:
    does: Quote the cost and time of delivery to a country.
    takes: [country]
    returns: The price in US dollars and the working days.
  estimate_customs_duty:
    does: Estimate the import duty on a product sent abroad.
    takes: [country, sku]
    returns: The duty in US dollars.

  # Sending things back.
  get_return_policy:
    does: Read the rules for returns and exchanges.
    returns: The window in days, the fee and what is excluded.
    action: {answer: {days: 60, fee: 0, excluded: [fuel, food, used climbing gear]}}
  check_return_eligibility:
    does: Check whether an order can still be returned.
    takes: [order_id]
    returns: order_id, and whether it is eligible.
  start_return:
    does: Open a return for a delivered order.
    takes: [order_id, reason]
    returns: return_id and its status.
    action: {add: returns, with: {order_id: $order_id, reason: $reason, status: open}}
  send_return_label:
    does: Email the prepaid shipping label for a return.
    takes: [return_id]
    returns: message_id and its status.
    action: {email: Your return label}
  get_return_status:
    does: See whether a return has reached the warehouse and been inspected.
    takes: [return_id]
    returns: return_id, order_id and status.
    action: {get: returns}
  cancel_return:
    does: Close a return because the customer is keeping the item.
    takes: [return_id]
    returns: return_id and the new status.
    action: {update: returns, with: {status: cancelled}}
  schedule_return_pickup:
    does: Have a courier collect a return from the customer's door.
    takes: [return_id, day]
    returns: return_id and the pickup day.
    action: {update: returns, with: {pickup: $day}}
  exchange_item:
    does: Turn a return into an exchange for another size.
    takes: [return_id, size]
    returns: return_id and the size that will be sent.
    action: {update: returns, with: {exchange_size: $size}}
  report_damaged_item:
    does: Record that an item arrived broken or incomplete.
    takes: [order_id, note]
    returns: claim_id, order_id and status.
    action: {add: claims, with: {order_id: $order_id, note: $note, status: open}}
  send_replacement:
    does: Ship a free replacement to settle a claim.
    takes: [claim_id]
    returns: claim_id and the new status.
    action: {update: claims, with: {status: replacement sent}}

  # Products and stock.
  search_products:
    does: Find products by name.
    takes: [product]
    returns: products, each with its sku, name and price.
  get_product_specs:
    does: Read a product's specifications, such as its weight.
    takes: [sku]
    returns: name, price and grams.
    action: {get: products}
  check_stock:
    does: See how many units can be ordered online now.
    takes: [sku]
    returns: sku and the units in stock.
  notify_when_in_stock:
    does: Email a customer once a sold-out product is back.
    takes: [sku, customer_id]
    returns: message_id and its status.
  get_size_guide:
    does: Read a product's size chart.
    takes: [sku]
    returns: The chest measurement for each size, in centimetres.
    action: {get: products, fields: [name], with: {chest: {S: 92, M: 100, L: 108, XL: 116}}}
  get_care_instructions:
    does: Read how to wash, dry and store a product.
    takes: [sku]
    returns: The care advice.
    action: {get: products, fields: [name], with: {care: Wash cold by hand. Store dry and loose.}}
  get_product_reviews:
    does: Summarise what buyers say about a product.
    takes: [sku]
    returns: The number of reviews and the average stars.
    action: {get: products, fields: [name], with: {reviews: 48, stars: 4.4}}
  find_alternatives:
    does: Suggest cheaper products in place of one.
    takes: [sku]
    returns: products, each with its sku, name and price.
  submit_review:
    does: Publish a buyer's rating of what they ordered.
    takes: [order_id, stars]
    returns: order_id and the stars.
    action: {update: orders, with: {stars: $stars}}

  # Profiles, sign-in and privacy.
  get_customer:
    does: Read an account's profile.
    takes: [customer_id]
    returns: customer_id, tier, points and credit.
    action: {get: customers}
  send_password_reset:
    does: Email a link that sets a new password.
    takes: [customer_id]
    returns: message_id and its status.
    action: {email: Reset your password}
  unlock_account:
    does: Lift the lock that follows too many failed sign-ins.
    takes: [customer_id]
    returns: customer_id, and whether it is locked.
    action: {update: customers, with: {locked: false}}
  change_email:
    does: Change the email address of an account.
    takes: [customer_id, email]
    returns: customer_id and the new email.
    action: {update: customers, with: {email: $email}}
  set_two_factor:
    does: Turn two-factor sign-in on or off.
    takes: [customer_id, enabled]
    returns: customer_id and the two_factor setting.
    action: {update: customers, with: {two_factor: $enabled}}
  list_addresses:
    does: List an account's saved delivery addresses.
    takes: [customer_id]
    returns: addresses, each with its address_id, city and postcode.
    action: {list: addresses}
  update_address:
    does: Correct a saved delivery address.
    takes: [address_id, postcode]
    returns: address_id and the new postcode.
    action: {update: addresses, with: {postcode: $postcode}}
  set_marketing_emails:
    does: Subscribe to the newsletter and offers, or unsubscribe.
    takes: [customer_id, enabled]
    returns: customer_id and the marketing setting.
    action: {update: customers, with: {marketing: $enabled}}
  export_personal_data:
    does: Email a copy of all the personal data held on an account.
    takes: [customer_id]
    returns: message_id and its status.
    action: {email: Your data}
  close_account:
    does: Close an account and erase its personal data after 30 days.
    takes: [customer_id, reason]
    returns: customer_id and the new status.
    action: {update: customers, with: {status: closing, reason: $reason}}

  # Warranties and the repair workshop.
  get_warranty:
    does: Look up the warranty on something that was bought.
    takes: [order_id]
    returns: warranty_id, sku and the day it ends.
    action: {find: warranties}
  file_warranty_claim:
    does: Claim under a warranty for a product that has failed.
    takes: [warranty_id, note]
    returns: claim_id and its status.
  extend_warranty:
    does: Buy two more years of cover.
    takes: [warranty_id]
    returns: warranty_id and extended_years.
    action: {update: warranties, with: {extended_years: 2}}
  get_troubleshooting_steps:
    does: Read the maker's fixes for a product that does not work.
    takes: [sku]
    returns: The steps, in order.
    action: {get: products, fields: [name], with: {steps: [Clean and dry it., Check every seal.]}}
  quote_repair:
    does: Estimate the price of a repair that no warranty covers.
    takes: [sku]
    returns: The price in US dollars.
  book_repair:
    does: Book a product into the workshop.
    takes: [order_id]
    returns: repair_id and its status.
    action: {add: repairs, with: {order_id: $order_id, status: booked}}
  get_repair_status:
    does: See how far the workshop is with a repair.
    takes: [repair_id]
    returns: The status and the due date.
    action: {get: repairs}
  order_spare_part:
    does: Order a spare part, such as a pole, buckle or strap.
    takes: [sku, note]
    returns: The new order_id and its status.
    action: {add: orders, with: {sku: $sku, part: $note, status: placed}}

  # The shops, and what can be booked in them.
  find_store:
    does: Find the shop in a city.
    takes: [city]
    returns: store_id and city.
  get_store_hours:
    does: Read a shop's opening hours.
    takes: [store_id]
    returns: The hours, by day.
    action: {get: stores, fields: [hours]}
  check_store_stock:
    does: See whether a shop has a product on its shelves.
    takes: [store_id, sku]
    returns: The units in that shop.
  reserve_in_store:
    does: Put a product aside in a shop for two days.
    takes: [store_id, sku]
    returns: booking_id of the reservation.
  book_fitting:
    does: Book a boot or backpack fitting.
    takes: [store_id, day]
    returns: booking_id and its day.
  rent_gear:
    does: Rent a product from a shop for a weekend.
    takes: [store_id, sku, day]
    returns: booking_id and its day.

  # Points and rewards.
  get_points_balance:
    does: Read an account's loyalty points and tier.
    takes: [customer_id]
    returns: points and tier.
    action: {get: customers, fields: [points, tier]}
  list_rewards:
    does: List what loyalty points can buy.
    returns: rewards, each with its reward_id and its cost in points.
    action: {answer: {rewards: [{reward_id: free-express, points: 300}]}}
  redeem_reward:
    does: Spend loyalty points on a reward.
    takes: [customer_id, reward_id]
    returns: customer_id and the reward.
    action: {update: customers, with: {reward: $reward_id}}
  claim_missing_points:
    does: Credit the loyalty points that an order should have earned.
    takes: [order_id]
    returns: order_id and points_credited.
  get_referral_code:
    does: Get the code with which a customer invites a friend.
    takes: [customer_id]
    returns: The referral_code.

  # Cases that a person handles.
  escalate_to_human:
    does: Hand the conversation to a person on the support team.
    takes: [summary]
    returns: ticket_id and its status.
    action: {add: tickets, with: {summary: $summary, status: waiting for a person}}
  get_ticket:
    does: Read the state of an earlier support case.
    takes: [ticket_id]
    returns: ticket_id, summary and status.
    action: {get: tickets}
  add_ticket_note:
    does: Add what the customer says to an open case.
    takes: [ticket_id, note]
    returns: ticket_id and the note.
    action: {update: tickets, with: {note: $note}}
  request_callback:
    does: Ask the support team to phone the customer.
    takes: [customer_id, day]
    returns: ticket_id and the callback day.
  file_complaint:
    does: Record a formal complaint, which a manager answers within two days.
    takes: [summary]
    returns: ticket_id and its status.
    action: {add: tickets, with: {summary: $summary, kind: complaint, status: open}}

  # What is needed only when something has gone wrong for many customers at once.
  check_recall:
    does: Check whether a product is under a safety recall.
    takes: [sku]
    returns: recall_id, the affected batch and the hazard.
    action: {find: recalls}
  register_for_recall:
    does: Enter a purchase in a recall, which earns a safe replacement.
    takes: [recall_id, order_id]
    returns: order_id and its recall.
  send_disposal_kit:
    does: Send a fireproof bag in which a recalled battery can be handed in.
    takes: [order_id]
    returns: order_id and the disposal_kit status.
    action: {update: orders, with: {disposal_kit: sent}}
  get_carrier_disruptions:
    does: List strikes and storms that are holding up carriers.
    returns: disruptions, each with its carrier, cause and delay in days.
    action: {answer: {disruptions: [{carrier: ground, cause: strike, days: 10}]}}
  switch_carrier:
    does: Ship an order again with a carrier that is not on strike.
    takes: [order_id]
    returns: The new tracking_number and carrier.
    action: {add: shipments, with: {order_id: $order_id, carrier: air}}
  grant_delay_voucher:
    does: Give the goodwill voucher that is owed after a carrier's strike.
    takes: [order_id]
    returns: gift_card_id and its balance.
    action: {add: gift_cards, with: {balance: 10, order_id: $order_id}}

billing:
  # Charges, refunds and cards.
  get_payment:
    does: Look up the charge for an order.
    takes: [order_id]
    returns: payment_id, amount and status.
    action: {find: payments}
  find_duplicate_charges:
    does: Check whether an order was charged more than once.
    takes: [order_id]
    returns: charges, each with its payment_id and amount.
    action: {list: payments, as: charges}
  refund_payment:
    does: Refund a charge to the card that paid it.
    takes: [payment_id, reason]
    returns: refund_id, amount and status.
  get_refund_status:
    does: See whether a charge was refunded, and when the money arrives.
    takes: [payment_id]
    returns: refunds, each with its refund_id and status.
    action: {list: refunds}
  retry_payment:
    does: Try a declined charge again.
    takes: [payment_id]
    returns: payment_id and the new status.
    action: {update: payments, with: {status: captured}}
  split_into_instalments:
    does: Spread a charge over four interest-free payments.
    takes: [payment_id]
    returns: payment_id and the number of instalments.
    action: {update: payments, with: {instalments: 4}}
  list_saved_cards:
    does: List the payment cards saved on an account.
    takes: [customer_id]
    returns: cards, each with its card_id, last four digits and expiry.
    action: {list: cards}
  remove_saved_card:
    does: Stop using a saved payment card.
    takes: [card_id]
    returns: card_id, and that it was removed.
    action: {update: cards, with: {removed: true}}
  send_card_update_link:
    does: Email a secure page for entering a new card. Never take card numbers in chat.
    takes: [customer_id]
    returns: message_id and its status.
    action: {email: Update your card}

  # Invoices, discounts and credit.
  get_invoice:
    does: Look up the invoice for an order.
    takes: [order_id]
    returns: invoice_id, total and tax.
    action: {find: invoices}
  email_invoice:
    does: Email an invoice as a PDF.
    takes: [invoice_id]
    returns: message_id and its status.
    action: {email: Your invoice}
  add_tax_number:
    does: Reissue an invoice to a business, with its tax number.
    takes: [invoice_id, tax_number]
    returns: invoice_id and the tax_number.
    action: {update: invoices, with: {tax_number: $tax_number}}
  check_promo_code:
    does: Check whether a discount code is valid.
    takes: [promo_code]
    returns: Whether it is valid, and the percent off.
  apply_promo_code:
    does: Apply a discount code to an order that was already placed.
    takes: [order_id, promo_code]
    returns: order_id and the promo_code.
    action: {update: orders, with: {promo_code: $promo_code}}
  request_price_match:
    does: Ask for the difference back when a price has dropped since the order.
    takes: [order_id]
    returns: claim_id and its status.
  get_gift_card_balance:
    does: Read what is left on a gift card.
    takes: [gift_card_id]
    returns: The balance in US dollars, and the status.
    action: {get: gift_cards}
  get_store_credit:
    does: Read the store credit on an account.
    takes: [customer_id]
    returns: The credit in US dollars.
    action: {get: customers, fields: [credit]}

  # The trail-food box.
  get_subscription:
    does: Look up an account's trail-food box subscription.
    takes: [customer_id]
    returns: subscription_id, plan, status and the date of the next box.
    action: {find: subscriptions}
  pause_subscription:
    does: Stop boxes and charges until the customer resumes.
    takes: [subscription_id]
    returns: subscription_id and the new status.
    action: {update: subscriptions, with: {status: paused}}
  resume_subscription:
    does: Start a paused subscription again.
    takes: [subscription_id]
    returns: subscription_id and the new status.
    action: {update: subscriptions, with: {status: active}}
  skip_next_box:
    does: Skip one box and its charge.
    takes: [subscription_id]
    returns: subscription_id, and that the next box is skipped.
    action: {update: subscriptions, with: {skip_next: true}}
  change_subscription_plan:
    does: Change how often a box is sent.
    takes: [subscription_id, plan]
    returns: subscription_id and the new plan.
    action: {update: subscriptions, with: {plan: $plan}}
  cancel_subscription:
    does: End a subscription after the box that is already paid for.
    takes: [subscription_id, reason]
    returns: subscription_id and the new status.
    action: {update: subscriptions, with: {status: cancelled, reason: $reason}}
