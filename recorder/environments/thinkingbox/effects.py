"""Makes sense of what ThinkingBox's servers answer, live or in a log.

The five servers of ThinkingBox-Bench v1.0 do not tell a client each table's key, the fields that their
hashes leave out, or the tools that only read, so those are listed here.
"""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from recorder.state.codec import Json, parse, to_text


@dataclass(frozen=True, slots=True)
class BenchmarkServer:
    """Names of fields and tools are separated by spaces."""

    reads: str = ""
    unstable: Mapping[str, str] = field(default_factory=dict)
    lists: Mapping[str, str] = field(default_factory=dict)
    """Fields that hold a list of scalars, which the hash sorts."""
    keyed_by: Mapping[str, str] = field(default_factory=dict)
    """Only the tables that have no `id`."""

    @property
    def keys(self) -> dict[str, str | list[str]]:
        return {**{f"/{table}": names.split() for table, names in self.keyed_by.items()}, "/*": "id"}

    @property
    def ignore(self) -> list[str]:
        return _patterns(self.unstable)

    @property
    def unordered(self) -> list[str]:
        return _patterns(self.lists)


def _patterns(fields: Mapping[str, str]) -> list[str]:
    return [f"/{table}/*/{name}" for table, names in fields.items() for name in names.split()]


def _with_zendesk(
    reads: str,
    unstable: Mapping[str, str] | None = None,
    lists: Mapping[str, str] | None = None,
    keyed_by: Mapping[str, str] | None = None,
) -> BenchmarkServer:
    return BenchmarkServer(
        f"zendesk_get_item zendesk_get_items zendesk_get_tables zendesk_search_articles {reads}",
        {
            "zendesk_tickets": "subject description",
            "zendesk_comments": "created_at",
            "zendesk_ticket_comments": "created_at",
            "zendesk_users": "created_at updated_at",
            "zendesk_organizations": "created_at updated_at",
            "zendesk_articles": "created_at updated_at",
            **(unstable or {}),
        },
        {
            "zendesk_tickets": "tags",
            "zendesk_organizations": "domain_names",
            "zendesk_articles": "outdated_locales label_names content_tag_ids",
            **(lists or {}),
        },
        keyed_by or {},
    )


SERVERS = {
    "sandbox_external_retail": _with_zendesk(
        """search_policy get_order get_shipment_tracking get_payment_status check_warranty_coverage
        get_installation_job get_rma_status check_inventory get_discount_application get_promotion_details
        get_customer_profile get_membership_details get_product_details""",
        lists={"external_retail_toolset_promo_models_active_promotions": "excluded_skus"},
        keyed_by={
            "external_retail_toolset_oms_models_carrier_tracking": "tracking_number",
            "external_retail_toolset_netsuite_models_inventory_records": "sku",
            "external_retail_toolset_shopify_pim_models_products": "sku",
        },
    ),
    "external_booking_v1": _with_zendesk(
        """knowledge_base_search_policy booking_api_check_hotel_availability booking_api_get_booking
        booking_api_get_booking_history booking_api_get_group_booking booking_api_search_hotels_by_location
        corporate_api_get_account_details corporate_api_get_corporate_booking_history
        corporate_api_verify_account_status crm_api_check_vip_status crm_api_get_customer_preferences
        crm_api_get_customer_profile hotel_partner_api_get_hotel_contact hotel_partner_api_get_hotel_info
        hotel_partner_api_verify_availability payment_api_check_payment_status
        payment_api_get_transaction_history lookup_lookup_corporate_account_id lookup_lookup_group_booking_id
        lookup_lookup_hotel_id lookup_validate_booking_reference""",
        unstable={
            "booking_api_bookings": "special_requests",
            "crm_api_customer_profiles": "preferences special_notes",
            "payment_api_transactions": "reason",
        },
        lists={
            "booking_api_bookings": "modification_history",
            "booking_api_group_bookings": "booking_references",
            "hotel_partner_api_hotels": "amenities",
            "lookup_bookings": "modification_history special_requests",
            "lookup_group_bookings": "booking_references",
            "lookup_hotels": "amenities",
        },
    ),
    "sandbox_auto_insurance": _with_zendesk(
        """knowledge_base_search_policy policy_get_policy_details policy_get_policy_drivers
        policy_get_policy_vehicles policy_get_vehicle_details billing_get_account_details
        billing_get_arrangement_history claims_check_open_major_claims claims_get_driver_claims
        claims_get_policy_claims claims_get_vehicle_claims crm_get_customer_by_email crm_get_customer_profile
        crm_verify_identity lookup_validate_vin"""
    ),
    "sandbox_neobank_support_v1": _with_zendesk(
        """knowledge_base_search_policy approval_api_check_status approver_lookup_api_get_contact_details
        approver_lookup_api_get_approver_contact asset_management_api_check_inventory
        asset_management_api_get_device_details asset_management_api_get_employee_devices
        license_management_api_check_availability license_management_api_check_license_type
        okta_api_check_access okta_api_get_user_groups security_api_verify_incident workday_api_get_employee
        workday_api_get_manager_chain workday_api_get_org_structure""",
        unstable={
            "zendesk_tickets": "subject description access_expiry_date business_justification",
            "sandbox_neobank_support_main_models_approval_requests": "details",
            "sandbox_neobank_support_main_models_email_notifications": "subject body",
        },
        lists={"sandbox_neobank_support_main_models_email_notifications": "cc_emails"},
    ),
    "sandbox_consulting": _with_zendesk(
        """knowledge_base_search_policy software_catalog_get_details software_catalog_search
        salesforce_crm_check_employee_assignment salesforce_crm_get_engagement workday_api mavenlink_api
        approval_get_status approver_lookup_get_contact""",
        lists={
            "salesforce_crm_clients": "required_training_courses",
            "degreed_training_courses": "prerequisites",
        },
        keyed_by={
            "salesforce_crm_sf_engagements": "engagement_code",
            "mavenlink_mv_engagements": "engagement_code",
            "workday_employees": "email",
            "license_management_license_pool_record": "catalog_id pool_type",
            "client_access_clearance_record": "employee_email",
            "client_access_nda_record": "employee_email client_id",
        },
    ),
}


_ERROR_TEXT = re.compile(r"Error\b|Input validation error|\d+ validation errors? for ")


def database(effects: Mapping[str, Json], which: str) -> Json | None:
    """The `initial`, `result` or `golden` tables, if the scenario is one server that keeps them."""
    return next(iter(effects.values())).get(f"{which}_db_state") if len(effects) == 1 else None


def state_in(effects: Mapping[str, Json]) -> Json:
    """The state is the tables of a lone server that keeps some, or else each server's report by name."""
    tables = database(effects, "result")
    if tables is not None:
        return tables
    return {server: report.get("result_db_state", report) for server, report in effects.items()}


def rules_for(servers: Collection[str], *, has_golden: bool) -> BenchmarkServer | None:
    """How to compare a scenario's tables. None where its state is not known to be tables."""
    if len(servers) != 1:
        return None
    return SERVERS.get(next(iter(servers)), BenchmarkServer() if has_golden else None)


def failure_in(report: Json) -> str | None:
    """Why a server could not report its effects. The proxy passes that on as a success."""
    if not isinstance(report, dict):
        return "they are not a mapping"
    if report.get("status") == "error":
        return str(report.get("message") or report.get("error") or to_text(report))
    return None


def hashes_agree(report: Mapping[str, Json], rules: BenchmarkServer) -> bool:
    """Whether leaving out the fields that we ignore gives the hashes that the server computed."""
    return all(
        state_hash(report[f"{which}_db_state"], rules) == report[f"{which}_db_hash"]
        for which in ("result", "golden")
        if f"{which}_db_hash" in report and f"{which}_db_state" in report
    )


def state_hash(tables: Json, rules: BenchmarkServer) -> str | None:
    """The hash by which ThinkingBox judges a state. None for what is not tables of records."""
    stable = {}
    try:
        for table, records in tables.items():
            dropped = rules.unstable.get(table, "").split()
            kept = [{k: _sorted(v) for k, v in record.items() if k not in dropped} for record in records]
            stable[table] = sorted(kept, key=lambda record: str(record.get("id", "")))
    except (AttributeError, TypeError):
        return None
    return hashlib.sha256(json.dumps(stable, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def is_tool_error(text: str) -> bool:
    """The proxy drops MCP's error flag, so only the text tells."""
    try:
        reply = parse(text)
    except ValueError:
        return _ERROR_TEXT.match(text) is not None
    return isinstance(reply, dict) and (bool(reply.get("error")) or reply.get("status") == "error")


def _sorted(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _sorted(member) for key, member in value.items()}
    if isinstance(value, list):
        scalars = all(isinstance(item, str | int | float) for item in value)
        return sorted(value) if scalars else [_sorted(item) for item in value]
    return value
