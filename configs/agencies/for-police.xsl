<!-- The police learn of the restricted goods, and not what anything is worth. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output omit-xml-declaration="yes" encoding="UTF-8"/>
  <xsl:template match="/declaration">
    <referral declaration="{@id}">
      <xsl:copy-of select="importer"/>
      <xsl:for-each select="item[@restricted = 'true']">
        <goods><xsl:value-of select="."/></goods>
      </xsl:for-each>
    </referral>
  </xsl:template>
</xsl:stylesheet>
